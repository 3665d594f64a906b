"""What the policies that draw VPT's action classes from a network with memory have in common."""

from __future__ import annotations

import math
import numbers
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from envwrappers.actions import Action
from envwrappers.codec import decode_action
from envwrappers.runtime.identity import file_digest
from policies import checkpoints
from policies.base import Policy
from policies.blocks.temporal import Memory
from policies.fast.precision import Precision, checked_device, prepare_for_inference


class SamplingPolicy(Policy):
    """Holds the device, the precision, the temperature, the memory and the random choices."""

    def __init__(
        self,
        network: nn.Module,
        device: str | torch.device,
        precision: Precision,
        temperature: float,
    ) -> None:
        check_not_negative("temperature", temperature)
        self.temperature = temperature
        self.device = checked_device(device)
        prepare_for_inference(network, self.device, precision)
        self.precision = precision
        self._rng = np.random.default_rng()
        self.reset()

    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._memory: Memory | None = None

    def _note_source(self, weights_file: Path) -> None:
        self.checkpoint_sha256 = file_digest(weights_file)
        if (config := weights_file.with_name(checkpoints.CONFIG_FILE)).exists():
            self._config_sha256 = file_digest(config)

    def _draw_action(self, buttons_scores: np.ndarray, camera_scores: np.ndarray) -> Action:
        """Scores are log-probabilities before temperature, up to a constant."""
        return decode_action(self._sample(buttons_scores), self._sample(camera_scores))

    def _sample(self, scores: np.ndarray) -> int:
        if self.temperature == 0:
            return int(scores.argmax())
        cumulative = np.exp((scores.astype(np.float64) - scores.max()) / self.temperature).cumsum()
        return int(cumulative.searchsorted(self._rng.random() * cumulative[-1], side="right"))

    def _check_can_save(self) -> None:
        if self.precision != "float32":
            raise ValueError(
                f"{self.precision} weights have lost precision; load as float32 to save."
            )


def check_not_negative(name: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}.")


def checked_rows(rows: ArrayLike, count: int) -> np.ndarray:
    """Return a choice of rows as a boolean array, or raise ``ValueError``."""
    chosen = np.array(rows)
    if chosen.dtype != bool or chosen.shape != (count,):
        raise ValueError(f"Expected {count} booleans, one per row; got {rows!r}.")
    return chosen
