"""The interface of every encoder."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from policies.frames import checked_frames

_FRAMES_HELD = 64


class Encoder(ABC):
    """Turns frames into latents. The caller holds any memory, so one encoder can serve many.

    Attributes:
        size: the length of a latent.
        identity: a hash of the weights, the preprocessing and the precision. Latents can be
            compared only if their encoders' identities are equal.
        source: what ``load_encoder`` opens it from, in any working directory. Empty for one that
            was built from a network in memory.
        device: where it runs. S-BC searches its latents there too.
    """

    size: int
    identity: str
    source: str
    device: torch.device = torch.device("cpu")

    @abstractmethod
    def advance(self, frames: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        """Turn uint8 (row, step, height, width, 3) into float32 (row, step, size).

        ``state`` is what the last call returned, or None to begin every row afresh. It is left
        unchanged. Chunks of any length give the same latents.
        """

    def forget(self, state: Any, rows: ArrayLike) -> Any:
        """Return the state with new episodes in the rows where a boolean array is true."""
        return state

    def encode(self, frames: np.ndarray | Iterable[np.ndarray]) -> np.ndarray:
        """Turn one video, uint8 (step, height, width, 3), into float32 (step, size).

        It starts from a fresh memory. The frames may come from a generator or a memory map:
        only a few are held at a time.
        """
        if isinstance(frames, np.ndarray):
            checked_frames(frames, "step")
        latents, state, remaining = [np.empty((0, self.size), np.float32)], None, iter(frames)
        while held := list(islice(remaining, _FRAMES_HELD)):
            chunk, state = self.advance(checked_frames(held, "step")[None], state)
            latents.append(chunk[0])
        return np.concatenate(latents)
