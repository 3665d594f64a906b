"""Random play, the floor that every score stands on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.codec import BUTTON_CLASSES, CAMERA_CLASSES, decode_action
from policies import checkpoints
from policies.base import Policy

POLICY_NAME = "random"


class RandomPolicy(Policy):
    """Draws uniformly from VPT's button and camera classes at every step."""

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)

    @classmethod
    def load(cls, source: str | Path = POLICY_NAME) -> Self:
        if source != POLICY_NAME:
            folder = checkpoints.locate(source)
            if checkpoints.read_config(folder).get("policy") != POLICY_NAME:
                raise checkpoints.CheckpointError(folder, "it is not a random policy.")
        return cls()

    def save(self, folder: str | Path) -> None:
        checkpoints.write_checkpoint(folder, POLICY_NAME, {})

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def reset_rows(self, rows: ArrayLike) -> None:
        """Do nothing: no row has any state."""

    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        draws = self._rng.integers((BUTTON_CLASSES, CAMERA_CLASSES), size=(len(observations), 2))
        return [decode_action(buttons, camera) for buttons, camera in draws.tolist()]


POLICY_CLASS = RandomPolicy
