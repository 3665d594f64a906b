"""The interface of every encoder, and what those that run a torch network have in common."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from policies.fast.precision import Precision, checked_device, prepare_for_inference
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


class FrozenEncoder(Encoder):
    """Runs a few frames at a time, so memory does not grow with the length of a chunk."""

    frames_per_pass: int

    def __init__(
        self, network: nn.Module, source: str, device: str | torch.device, precision: Precision
    ) -> None:
        self.source = source
        self.device = checked_device(device)
        self.precision = precision
        prepare_for_inference(network, self.device, precision)

    @torch.inference_mode()
    def advance(self, frames: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        frames = checked_frames(frames, "row", "step")
        rows, steps = frames.shape[:2]
        latents = np.empty((rows, steps, self.size), np.float32)
        if rows:
            stride = max(1, self.frames_per_pass // rows)
            for start in range(0, steps, stride):
                latent, state = self._run(frames[:, start : start + stride], state)
                latents[:, start : start + stride] = latent.float().cpu().numpy()
        return latents, state

    @abstractmethod
    def _run(self, frames: np.ndarray, state: Any) -> tuple[Tensor, Any]:
        """Like ``advance``, for one pass."""


def identity_of(tensors: Mapping[str, Tensor], **choices: Any) -> str:
    """Hash the values, so the same weights have one identity in any file and layout."""
    digest = hashlib.sha256(json.dumps(choices, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name}{list(tensors[name].shape)}".encode())
        digest.update(tensors[name].detach().to("cpu", torch.float32).contiguous().numpy().data)
    return digest.hexdigest()


def lasting_source(source: str | Path, presets: list[str]) -> str:
    """Return a preset's name or a hub id as it is, and a path made absolute."""
    path = Path(source).expanduser()
    return str(source) if source in presets or not path.exists() else str(path.resolve())
