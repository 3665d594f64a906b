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
from policies.encoders.base import FrozenEncoder, identity_of, lasting_source
from policies.fast.precision import Precision
from policies.rocket2 import loading as rocket2
from policies.rocket2.fusion import FusionVision
from policies.vpt import loading as vpt
from policies.vpt.network import VPTNetwork

VPT_MAPS_NAME = "vpt-nano-maps"

_FUSION_CELLS = (4, 10)  # Down and across. An action depends most on what is left and right.


class VPTMapEncoder(FrozenEncoder):
    """Each frame alone, as the last convolution's maps, standardised together."""

    frames_per_pass = 64

    def __init__(
        self,
        network: VPTNetwork,
        *,
        source: str = "",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> None:
        settings, images = network.settings, network.img_process
        self.size = images.get_parameter("cnn.dense.norm.weight").numel()
        self.identity = identity_of(
            images.cnn["stacks"].state_dict(),
            image_size=settings.image_size,
            antialias=settings.antialias,
            precision=precision,
        )
        super().__init__(network, source, device, precision)
        self.network = network

    @classmethod
    def load(cls, device: str | torch.device = "cpu", precision: Precision = "float32") -> Self:
        network = vpt.load_network(checkpoints.shipped_folder(vpt.DEFAULT_SOURCE))
        return cls(network, source=VPT_MAPS_NAME, device=device, precision=precision)

    def _run(self, frames: np.ndarray, state: None) -> tuple[Tensor, None]:
        images = torch.as_tensor(self.network.resize(frames), device=self.device)
        maps = self.network.img_process.convolve(images.flatten(0, 1)).float()
        return F.layer_norm(maps, [self.size]).unflatten(0, frames.shape[:2]), None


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
