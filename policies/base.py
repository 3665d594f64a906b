"""The interface of every policy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from envwrappers.actions import Action
from envwrappers.base import Observation

_OBSERVATION_KEYS = ("pov", "goal_view", "goal_mask", "interaction")


class Policy(ABC):
    """Turns observations into actions. A subclass works on rows, one per environment.

    Attributes:
        checkpoint_sha256: the hash of the weights file that it was loaded from, if any.
    """

    checkpoint_sha256: str | None = None
    _config_sha256: str | None = None

    @property
    def checkpoint_identity(self) -> tuple[str | None, str | None]:
        """What differs between two checkpoints with other weights or other settings."""
        return self.checkpoint_sha256, self._config_sha256

    @classmethod
    @abstractmethod
    def load(cls, source: str | Path) -> Self:
        """Open a preset's name, a local checkpoint or a hub id. The policy is already reset."""

    @abstractmethod
    def save(self, folder: str | Path) -> None:
        """Write a checkpoint that ``policies.load`` opens."""

    @abstractmethod
    def reset(self, seed: int | None = None) -> None:
        """Begin new episodes in every row. The same seed gives the same random choices."""

    @abstractmethod
    def reset_rows(self, rows: ArrayLike) -> None:
        """Begin new episodes in the rows where a boolean array is true."""

    @abstractmethod
    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        """Return an action for each row. The number of rows is fixed until ``reset``."""

    def act(self, obs: Observation, prev_action: Action | None = None) -> Action:
        """Return the next action. The last one is taken as done, unless ``prev_action`` differs."""
        check_observation(obs)
        return self.act_rows([obs], None if prev_action is None else [prev_action])[0]

    def act_batch(self, obs: Observation, prev_action: Action | None = None) -> Action:
        """Like ``act``, for a Gymnasium vector environment: every value has a leading row axis."""
        check_observation(obs, batched=True)
        actions = self.act_rows(_rows(obs), None if prev_action is None else _rows(prev_action))
        return {key: np.array([action[key] for action in actions]) for key in actions[0]}


def check_observation(obs: Any, batched: bool = False) -> None:
    """Raise ``ValueError``, naming the likely mistake, unless this is a common observation."""
    if isinstance(obs, tuple):
        raise ValueError("Got a whole reset() or step() result. Pass only its first item.")
    if not isinstance(obs, Mapping) or not all(key in obs for key in _OBSERVATION_KEYS):
        raise ValueError(f"An observation is a dict with the keys {_OBSERVATION_KEYS}.")
    pov = np.asarray(obs["pov"])
    if pov.ndim == (3 if batched else 4):
        raise ValueError("Use act() for one environment, and act_batch() for a vector of them.")
    if pov.dtype != np.uint8 or pov.ndim != 3 + batched or pov.shape[-1] != 3:
        raise ValueError(f"'pov' is uint8 RGB, (height, width, 3); got {pov.dtype} {pov.shape}.")


def _rows(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
