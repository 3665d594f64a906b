"""Mistakes put into a teacher's play, so that a learner is also shown the way out of them."""

from __future__ import annotations

import numpy as np

from envwrappers.actions import Action
from envwrappers.codec import decode_action, encode_action

_CHANCE_PER_STEP = 0.035
_LENGTH_STEPS = (2, 8)


class ActionNoise:
    """Now and then holds one random move for a few steps. Make one for each episode."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._moves: list[Action] = []

    def perturb(self, action: Action) -> Action:
        """Return the action to play at this step, which is usually the given one."""
        if not self._moves and self._rng.random() < _CHANCE_PER_STEP:
            self._moves = [self._random_move()] * int(self._rng.integers(*_LENGTH_STEPS))
        return self._moves.pop() if self._moves else action

    def _random_move(self) -> Action:
        keys = self._rng.random(4) < (0.6, 0.1, 0.25, 0.25)
        action: Action = dict(zip(("forward", "back", "left", "right"), keys.tolist(), strict=True))
        action["camera"] = self._rng.normal(0, (2, 5))
        return decode_action(*encode_action(action))
