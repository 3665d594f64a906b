"""What the encoders that run a torch network have in common."""

from __future__ import annotations

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from policies.encoders.base import Encoder
from policies.fast.precision import Precision, checked_device, prepare_for_inference
from policies.frames import checked_frames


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
