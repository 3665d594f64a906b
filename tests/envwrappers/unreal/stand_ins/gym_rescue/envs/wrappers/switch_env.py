import gym


class SwitchEnvWrapper(gym.Wrapper):
    """Hands the running game to a new environment, and loads that one's map."""

    def __init__(self, env, env_old):
        super().__init__(env)
        new, old = env.unwrapped, env_old.unwrapped
        new.unrealcv, new.ue_binary, new.launched = old.unrealcv, old.ue_binary, True
        new.unrealcv.set_map(new.env_name)
