"""The cave classifier of the S-BC paper's appendix B.2."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from policies import checkpoints
from policies.checkpoints import CheckpointError
from policies.fast.precision import checked_device
from policies.frames import checked_frames

CHECKPOINT_KIND = "cave_classifier"
#: A frame is a cave frame when its probability is over this.
THRESHOLD = 0.5

_FRAME_WIDTH, _FRAME_HEIGHT, _CROP_PIXELS = 640, 360, 320
_CONVOLUTIONS, _CHANNELS, _HIDDEN_UNITS = 4, 64, 1024
# The paper gives no pooling or strides. With these, a frame takes 16 million multiplications.
_POOLING, _STRIDE = 5, 2
POOLED_PIXELS = _CROP_PIXELS // _POOLING
_FRAMES_PER_PASS = 64


def pooled_crop(frame: np.ndarray) -> np.ndarray:
    """Stretch a frame to 640x360, take its central 320x320, and average it in blocks of 5x5."""
    interpolation = cv2.INTER_AREA if frame.shape[1] > _FRAME_WIDTH else cv2.INTER_LINEAR
    frame = cv2.resize(frame, (_FRAME_WIDTH, _FRAME_HEIGHT), interpolation=interpolation)
    top, left = (_FRAME_HEIGHT - _CROP_PIXELS) // 2, (_FRAME_WIDTH - _CROP_PIXELS) // 2
    crop = frame[top : top + _CROP_PIXELS, left : left + _CROP_PIXELS]
    return cv2.resize(crop, (POOLED_PIXELS, POOLED_PIXELS), interpolation=cv2.INTER_AREA)


class CaveNetwork(nn.Module):
    """Turns uint8 pooled crops (N, 64, 64, 3) into the logits of outside and cave, (N, 2)."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs in (3, *[_CHANNELS] * (_CONVOLUTIONS - 1)):
            layers += [nn.Conv2d(inputs, _CHANNELS, 3, _STRIDE, padding=1), nn.ReLU()]
        layers.append(nn.Flatten())
        side = POOLED_PIXELS // _STRIDE**_CONVOLUTIONS
        for inputs in (_CHANNELS * side**2, _HIDDEN_UNITS):
            layers += [nn.Linear(inputs, _HIDDEN_UNITS), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Linear(_HIDDEN_UNITS, 2))

    def forward(self, crops: Tensor) -> Tensor:
        return self.layers(crops.permute(0, 3, 1, 2) / 64 - 1)

    @torch.no_grad()
    def probabilities(self, crops: np.ndarray) -> np.ndarray:
        device = next(self.parameters()).device
        batches = torch.as_tensor(crops).split(_FRAMES_PER_PASS)
        logits = torch.cat([self(batch.to(device)) for batch in batches])
        return logits.softmax(dim=1)[:, 1].cpu().numpy()

    def save(self, folder: str | Path, training: Mapping[str, Any]) -> None:
        details = {"training": dict(training)}
        checkpoints.write_checkpoint(folder, CHECKPOINT_KIND, details, self.state_dict())


class CaveClassifier:
    """Says whether frames were seen from inside a cave. ``train_cave_classifier`` makes one."""

    def __init__(self, network: CaveNetwork) -> None:
        self._network = network

    @classmethod
    def load(cls, source: str | Path, device: str | torch.device = "cpu") -> Self:
        """Open a checkpoint, the folder of its training run, or a hub id."""
        folder = checkpoints.locate(source)
        config = checkpoints.read_config(folder)
        if config.get("policy") != CHECKPOINT_KIND:
            raise CheckpointError(folder, "it is not a cave classifier.")
        checkpoints.require_trained(folder)
        with torch.device("meta"):
            network = CaveNetwork()
        file = folder / checkpoints.WEIGHTS_FILE
        checkpoints.assign_weights(network, checkpoints.read_tensors(file), file)
        if not all(weights.isfinite().all() for weights in network.parameters()):
            # Such a network would call every frame outside, and so fail every episode.
            raise CheckpointError(file, "its weights are not finite. Lower the learning rate.")
        return cls(network.to(checked_device(device)))

    def probabilities(self, frames: ArrayLike) -> np.ndarray:
        """Turn uint8 RGB (T, height, width, 3), of any size, into each frame's chance, (T,)."""
        crops = [pooled_crop(frame) for frame in checked_frames(frames, "T")]
        return self._network.probabilities(np.stack(crops)) if crops else np.zeros(0, np.float32)
