"""VPT's latent: what its network hands to the action heads, and what S-BC searches."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from policies import checkpoints
from policies.blocks.temporal import Memory
from policies.encoders.base import FrozenEncoder, identity_of, lasting_source
from policies.fast.precision import Precision
from policies.sampling import checked_rows
from policies.vpt.loading import DEFAULT_SOURCE, load_network
from policies.vpt.network import VPTNetwork

if TYPE_CHECKING:
    from policies.vpt.fast_stacks import FastStacks

# The first convolution's output is the largest: this is 64 frames of the 1x model, or 256 MB on a
# GPU. A CPU convolves fewer at a time.
_VALUES_PER_PASS = 2**26
_MAX_FRAMES_PER_PASS = 64


class VPTEncoder(FrozenEncoder):
    """A latent depends on the frames before it, so a video is encoded in order."""

    def __init__(
        self,
        network: VPTNetwork,
        *,
        source: str = "",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> None:
        settings = network.settings
        self.identity = identity_of(
            {name: x for name, x in network.state_dict().items() if not name.startswith("head.")},
            image_size=settings.image_size,
            antialias=settings.antialias,
            precision=precision,
        )
        super().__init__(network, source, device, precision)
        self.network = network
        self.size = settings.width
        fitting = _VALUES_PER_PASS // (settings.channels[0] * math.prod(settings.image_size))
        self.frames_per_pass = min(fitting, _MAX_FRAMES_PER_PASS)

    @classmethod
    def load(
        cls,
        source: str | Path = DEFAULT_SOURCE,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> Self:
        """Open ``"vpt-nano"``, a checkpoint, OpenAI's or MineStudio's files, or a hub id."""
        lasting = lasting_source(source, checkpoints.shipped_names())
        return cls(load_network(source), source=lasting, device=device, precision=precision)

    def forget(self, state: Memory | None, rows: ArrayLike) -> Memory | None:
        if state is None:
            return None
        chosen = checked_rows(rows, len(state.age))
        return state.forgetting(torch.as_tensor(chosen, device=self.device))

    def advance(self, frames: np.ndarray, state: Memory | None = None) -> tuple[np.ndarray, Any]:
        if state is not None and len(frames) != len(state.age):
            raise ValueError(f"Got {len(frames)} rows with a state for {len(state.age)}.")
        return super().advance(frames, state)

    def _run(self, frames: np.ndarray, state: Memory | None) -> tuple[Tensor, Memory]:
        images = self.network.resize(frames)
        rows, steps, *image_shape = images.shape
        if self._fast_stacks and self._fast_stacks.is_faster(rows * steps):
            features = self._fast_stacks(images.reshape(-1, *image_shape))
            embedded = self.network.img_process.project(features)
            return self.network.remember(embedded.unflatten(0, (rows, steps)), state)
        return self.network(torch.as_tensor(images, device=self.device), state)

    @functools.cached_property
    def _fast_stacks(self) -> FastStacks | None:
        if self.device.type != "cpu" or self.precision == "bfloat16":
            return None
        from policies.vpt.fast_stacks import FastStacks, suits  # numba is slow to import.

        stacks = self.network.img_process.cnn["stacks"]
        return FastStacks(stacks) if suits(self.network.settings) else None
