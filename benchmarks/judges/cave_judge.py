"""The S-BC paper's rule for FindCave: more than five seconds of cave frames in a row."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsFloat

import gymnasium as gym

from benchmarks.judges.cave import THRESHOLD, CaveClassifier
from benchmarks.judges.spaces import require_pov
from envwrappers.base import Info, Observation
from envwrappers.tasks import CAVE_STAY_STEPS


class CaveStay:
    """Counts cave frames in a row."""

    def __init__(self) -> None:
        self.steps = 0

    def is_won_by(self, in_cave: bool) -> bool:
        """Take in the next step's frame."""
        self.steps = self.steps + 1 if in_cave else 0
        return self.steps > CAVE_STAY_STEPS


def winning_step(in_cave: Iterable[bool]) -> int | None:
    """Return the number, from 1, of the step that wins an episode, if one does.

    >>> winning_step([False] * 5 + [True] * 101), winning_step([True] * 100)
    (106, None)
    """
    stay = CaveStay()
    return next((step for step, each in enumerate(in_cave, 1) if stay.is_won_by(each)), None)


class CaveJudge(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Ends an episode as a success at the 101st cave frame in a row, and only then.

    It replaces ``info["success"]``, adds ``cave_probability`` and ``cave_steps``, the frames in a
    row so far, and leaves the reward alone.
    """

    def __init__(self, env: gym.Env[Any, Any], classifier: CaveClassifier) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, classifier=classifier, _disable_deepcopy=True
        )
        super().__init__(env)
        require_pov(env)
        self._classifier = classifier
        self._stay = CaveStay()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._stay = CaveStay()
        return obs, {**info, "success": False}

    def step(self, action: Any) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        if self._stay.steps > CAVE_STAY_STEPS:
            raise gym.error.ResetNeeded("The cave has been found. Call reset() first.")
        obs, reward, terminated, truncated, info = self.env.step(action)
        probability = float(self._classifier.probabilities(obs["pov"][None])[0])
        won = self._stay.is_won_by(probability > THRESHOLD)
        info = {**info, "success": won, "cave_probability": probability}
        info["cave_steps"] = self._stay.steps
        if won:
            terminated, truncated, info["failure"] = True, False, None
        return obs, reward, terminated, truncated, info
