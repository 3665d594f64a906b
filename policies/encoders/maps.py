"""Encoders that keep a network's feature maps, and so where in the picture each thing is.

A policy's last layers keep only what its own tasks needed. Its maps also know a new game's places.
"""

from __future__ import annotations

from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from policies import checkpoints
from policies.blocks.temporal import Memory
from policies.encoders.base import FrozenEncoder, identity_of, lasting_source
from policies.encoders.vpt import VPTEncoder
from policies.fast.precision import Precision
from policies.rocket2 import loading as rocket2
from policies.rocket2.fusion import FusionVision
from policies.vpt.network import VPTNetwork

VPT_MAPS_NAME = "vpt-nano-maps"

_CROSSHAIR_SHARES = (3 / 8, 1 / 3)  # Of the width and the height: 96x48 of 256x144.
_LATENT_WEIGHT = 48
_FUSION_CELLS = (4, 10)  # Down and across. An action depends most on what is left and right.


class VPTMapEncoder(VPTEncoder):
    """The last convolution's maps of a frame, those round its crosshair, and then VPT's latent.

    Whether to fire turns on a few pixels, which the whole frame's maps are too coarse for. The
    latent varies little in a game that the network never saw, and there the maps decide.
    """

    def __init__(
        self,
        network: VPTNetwork,
        *,
        source: str = "",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> None:
        super().__init__(network, source=source, device=device, precision=precision)
        self.size += 2 * network.img_process.get_parameter("cnn.dense.norm.weight").numel()
        self.frames_per_pass //= 2
        self.identity = identity_of(
            {}, latent=self.identity, weight=_LATENT_WEIGHT, crosshair_shares=_CROSSHAIR_SHARES
        )

    def _run(self, frames: np.ndarray, state: Memory | None) -> tuple[Tensor, Memory]:
        (height, width), (across, down) = frames.shape[2:4], _CROSSHAIR_SHARES
        top, left = int(height * (1 - down) / 2), int(width * (1 - across) / 2)
        network, views = (
            self.network,
            (frames, frames[:, :, top : height - top, left : width - left]),
        )
        resized = np.stack([network.resize(each) for each in views], axis=2)
        images = torch.as_tensor(resized, device=self.device).flatten(0, 2)
        maps = network.img_process.convolve(images).unflatten(0, resized.shape[:3])
        latent, state = network.remember(network.img_process.project(maps[:, :, 0]), state)
        maps = F.layer_norm(maps, maps.shape[-1:]).flatten(2)
        return torch.cat([maps, _LATENT_WEIGHT * latent], dim=-1), state


class FusionEncoder(FrozenEncoder):
    """Each frame alone, as the patches that ``small`` compares, averaged over 10 by 4 cells."""

    frames_per_pass = 8

    def __init__(
        self,
        vision: FusionVision,
        *,
        source: str = "",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> None:
        if vision.similarity is None:
            raise ValueError("Of ROCKET-2's sizes, only small serves as an encoder.")
        self._similarity = vision.similarity
        self.size = int(np.prod(_FUSION_CELLS)) * vision.similarity.narrow.out_features
        self.identity = identity_of(
            {**vision.view_backbone.state_dict(), **vision.similarity.state_dict()},
            image_size=vision.image_size,
            cells=_FUSION_CELLS,
            precision=precision,
        )
        super().__init__(vision, source, device, precision)
        self.vision = vision

    @classmethod
    def load(
        cls,
        source: str | Path = "small",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> Self:
        vision = rocket2.load_network(path := checkpoints.locate(source))[0].vision
        if not isinstance(vision, FusionVision):
            raise checkpoints.CheckpointError(path, "it is a pointer network, and no encoder.")
        # By its path a saved agent carries it along, and so outlasts a new small.
        return cls(vision, source=lasting_source(path, []), device=device, precision=precision)

    def _run(self, frames: np.ndarray, state: None) -> tuple[Tensor, None]:
        views = np.stack([self.vision.resize_view(frame) for row in frames for frame in row])
        patches = self.vision.encode_views(torch.as_tensor(views, device=self.device))
        own = self._similarity.own_features(patches).float()
        maps = F.layer_norm(own, own.shape[-1:]).mT.unflatten(2, self.vision.grid_size[::-1])
        return F.adaptive_avg_pool2d(maps, _FUSION_CELLS).reshape(*frames.shape[:2], -1), None
