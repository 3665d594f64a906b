"""A trivial game: the screen's colour says which one action is right."""

import numpy as np

from envwrappers.actions import BUTTONS
from envwrappers.base import CrossViewEnv, Frame
from envwrappers.mapping import CONTROLS, ActionMapping, Binding

LAMPS = {
    (255, 0, 0): {"forward": 1},
    (0, 255, 0): {"camera": (0.0, 10.0)},
    (0, 0, 255): {"jump": 1},
    (255, 255, 0): {"camera": (0.0, -10.0)},
}
LAMPS_TO_WIN = 5


class Lamps(CrossViewEnv):
    """Five right actions end it in success. A wrong one stalls, but a wrong jump is fatal."""

    mappings = {  # noqa: RUF012
        "calibrated": ActionMapping(
            "Lamps", "calibrated", dict.fromkeys(CONTROLS, Binding((), "exact")), "", ""
        )
    }

    def __init__(self):
        super().__init__(resolution=(32, 16), step_limit=30)
        self.seeds = []

    def _begin(self, seed, options):
        self.seeds.append(seed)
        self.ahead = np.random.default_rng(seed).choice(list(LAMPS), LAMPS_TO_WIN).tolist()
        return self._frame()

    def _advance(self, action):
        right = self.right_action()
        same_keys = all(action[name] == right.get(name, 0) for name in BUTTONS)
        if same_keys and np.allclose(action["camera"], right.get("camera", 0)):
            self.ahead.pop(0)
            return self._frame(success=not self.ahead, terminated=not self.ahead)
        return self._frame(terminated=True, failure="death") if action["jump"] else self._frame()

    def _frame(self, **outcome):
        colour = (0, 0, 0) if outcome.get("terminated") else self.ahead[0]
        return Frame(np.full((16, 32, 3), colour, np.uint8), **outcome)

    def _stop(self):
        pass

    def right_action(self):
        return LAMPS[tuple(self.ahead[0])]


class Teacher:
    def __init__(self, env):
        self.env = env.unwrapped

    def reset(self, seed=None):
        pass

    def act(self, obs):
        return self.env.right_action()


def play(policy, episodes=20):
    """Return each evaluation episode's outcome, and the mean number of steps."""
    env, outcomes, steps = Lamps(), [], 0
    for seed in range(1_000_000, 1_000_000 + episodes):
        obs, _ = env.reset(seed=seed)
        policy.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            obs, _, terminated, truncated, info = env.step(policy.act(obs))
        outcomes.append(info["failure"] or "success")
        steps += env.steps
    return outcomes, steps / episodes
