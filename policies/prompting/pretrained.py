"""Feeds images to the pointer's and the segmenter's models."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from envwrappers.goals import Goal, Interaction


def checked_image(image: ArrayLike) -> np.ndarray:
    """Return a copy as uint8 RGB, by the rules of a goal's view."""
    pixels = np.asarray(image)
    return Goal(pixels, np.zeros(pixels.shape[:2], np.uint8), Interaction.NONE).view


def normalised(image: Image.Image, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """Return (1, 3, height, width). transformers' own processor for SAM 2 needs torchvision."""
    pixels = torch.tensor(np.asarray(image)) / 255
    return ((pixels - torch.tensor(mean)) / torch.tensor(std)).permute(2, 0, 1)[None]
