"""A user's script, for the engine's Python: ``own_engine.py FOLDERS_THAT_HOLD_CROSSVIEW...``."""

import json
import sys


def main():
    sys.path += sys.argv[1:]
    import gymnasium as gym
    from minedojo.tasks import HarvestMeta

    import envwrappers

    settings = {"target_names": "dirt", "target_quantities": 1, "image_size": (20, 40)}
    outcome = {}
    try:
        gym.make("CrossView-MineDojo-v0", engine=HarvestMeta(**settings))
    except ValueError as error:
        outcome["refusal"] = str(error)
    task = HarvestMeta(**settings, event_level_control=False, fast_reset=False)
    with gym.make("CrossView-MineDojo-v0", engine=task, resolution=(20, 10)) as env:
        env.reset(seed=4)
        outcome["new_world"] = env.reset()[1]["new_world"]
        obs, _, _, _, info = env.step({"hotbar.4": 1})
        outcome.update(shape=obs["pov"].shape, success=info["success"])
        games = [*task.unwrapped._bridge_env._instances]
        try:
            env.reset(seed=5)
            env.step({})
        except envwrappers.EngineCrashed as error:
            outcome["crash"] = error.cause
        for _ in ("after the crash", "after a close"):
            env.reset(seed=6)
            games += task.unwrapped._bridge_env._instances
            env.close()
        outcome["games"] = len({id(game) for game in games})
    print(json.dumps(outcome))


if __name__ == "__main__":
    main()
