"""Turns clicks or a box on an image into a mask, with SAM 2."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from envwrappers.renewal import GoalNotFound
from policies import hub_models
from policies.fast.precision import (
    MixedPrecision,
    checked_device,
    checked_mixed_precision,
    mixed_precision,
)
from policies.prompting import pretrained
from policies.prompting.marks import Marks

SEGMENTER_HUB_ID = "facebook/sam2.1-hiera-tiny"

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Segmenter:
    """SAM 2 on single images. It keeps the last one's encoding, so more clicks on it are quick."""

    def __init__(
        self,
        model: Any,
        device: str | torch.device = "cpu",
        precision: MixedPrecision = "float32",
    ) -> None:
        self._device = checked_device(device)
        self._precision = checked_mixed_precision(self._device, precision)
        self._model = model.to(self._device)
        self._side = model.config.prompt_encoder_config.image_size
        self._encoded: tuple[np.ndarray, list[Tensor]] | None = None

    @classmethod
    def load(
        cls,
        source: str | Path = SEGMENTER_HUB_ID,
        device: str | torch.device = "cpu",
        precision: MixedPrecision = "float32",
    ) -> Self:
        """Open a SAM 2 in transformers' layout, from a hub id or a folder."""
        model = hub_models.load_model(source, "Sam2Model", ("sam2", "sam2_video"))
        return cls(model, device, precision)

    @torch.inference_mode()
    def segment(self, image: ArrayLike, marks: Marks) -> np.ndarray:
        """Return the marked object as uint8 0/1 (height, width), or raise ``GoalNotFound``."""
        pixels = pretrained.checked_image(image)
        height, width = pixels.shape[:2]
        marks = marks.within(width, height)
        output = self._model(
            image_embeddings=self._encoding_of(pixels),
            # One click may mean a part or the whole, so SAM 2 offers three masks and rates them.
            multimask_output=marks.box is None and len(marks.clicks + marks.excluded) == 1,
            **self._prompts(marks, width, height),
        )
        logits = output.pred_masks[0, 0, output.iou_scores[0, 0].argmax()]
        mask = F.interpolate(logits[None, None], (height, width), mode="bilinear")[0, 0] > 0
        if not mask.any():
            raise GoalNotFound("SAM 2 found no object there. Try another click, or a box round it.")
        return mask.cpu().numpy().astype(np.uint8)

    def _encoding_of(self, pixels: np.ndarray) -> list[Tensor]:
        encoded = self._encoded
        if encoded is None or not np.array_equal(encoded[0], pixels):
            square = Image.fromarray(pixels).resize((self._side,) * 2, Image.Resampling.BILINEAR)
            inputs = pretrained.normalised(square, _IMAGENET_MEAN, _IMAGENET_STD)
            # Only here: bfloat16 is too coarse for coordinates.
            with mixed_precision(self._device, self._precision):
                levels = self._model.get_image_embeddings(inputs.to(self._device))
            self._encoded = encoded = pixels, [level.float() for level in levels]
        return encoded[1]

    def _prompts(self, marks: Marks, width: int, height: int) -> dict[str, Tensor]:
        scale = torch.tensor([self._side / width, self._side / height])
        prompts = {}
        if points := marks.clicks + marks.excluded:
            labels = [1] * len(marks.clicks) + [0] * len(marks.excluded)
            prompts["input_points"] = (torch.tensor(points) * scale)[None, None]
            prompts["input_labels"] = torch.tensor(labels)[None, None]
        if marks.box:
            prompts["input_boxes"] = (torch.tensor(marks.box) * scale.repeat(2))[None, None]
        return {name: prompt.to(self._device) for name, prompt in prompts.items()}
