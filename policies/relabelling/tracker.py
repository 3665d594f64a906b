"""Finds the object at a point with SAM 2, and follows it through other frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from policies import hub_models
from policies.blocks.vit import normalised_rgb
from policies.precision import checked_device
from policies.prompting import pretrained
from policies.prompting.pretrained import PromptPrecision
from policies.relabelling.pieces import nearest_piece

_FEATURE_STRIDES = (4, 8, 16)
_ON_OBJECT, _TOP_LEFT, _BOTTOM_RIGHT = 1, 2, 3  # SAM 2's labels for a prompt's points.
_REFINEMENTS = 3
_BOX_MARGIN = 0.1
_BACKDROP_WIDTH_SHARE = 0.75
_BACKDROP_STABILITY = 0.5


class Tracker:
    """SAM 2's video model, run on frames stretched to a square of ``size`` pixels."""

    def __init__(
        self, source: str | Path, size: int, device: str, precision: PromptPrecision
    ) -> None:
        self._device = checked_device(device)
        self._size = size
        self._precision = pretrained.checked_precision(precision)
        self._model = _load_model(source, size).to(self._device)

    @torch.inference_mode()
    def find(self, frame: np.ndarray, point: tuple[float, float]) -> np.ndarray:
        """Return the 0/1 mask of the whole object at (x, y), in fractions of the frame.

        A fixed box would cut a near object and swallow a far one's neighbours. So the point
        comes alone, and then again with a box a little larger than the mask that it gave.
        """
        with self._autocast():
            features = [x.float() for x in self._model.get_image_embeddings(self._pixels(frame))]
        # SAM 2 answers a lone point with a whole, a part and a detail.
        answers = self._decode(features, [point], [_ON_OBJECT])
        logits = max(answers, key=lambda x: (not _is_backdrop(x), (x > 0).sum()))
        for _ in range(_REFINEMENTS):
            left, top, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
            if not width:
                break
            offsets = np.outer([-_BOX_MARGIN, 1 + _BOX_MARGIN], [width, height])
            corners = np.clip(np.add([left, top], offsets) / len(logits), 0, 1).tolist()
            labels = [_TOP_LEFT, _BOTTOM_RIGHT, _ON_OBJECT]
            (logits,) = self._decode(features, [*corners, point], labels)
        return _mask_for(frame, logits)

    @torch.inference_mode()
    def follow(self, frames: Sequence[np.ndarray], first_mask: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the mask of the first frame's object in each later one; empty where it is lost."""
        device = self._device
        session = hub_models.import_transformers().Sam2VideoInferenceSession(
            inference_device=device,
            inference_state_device=device,
            video_storage_device=device,
            dtype=torch.float32,
        )
        square = cv2.resize(first_mask.astype(np.float32), (self._size, self._size)) > 0.5
        number = session.obj_id_to_idx(0)
        session.add_mask_inputs(number, 0, torch.from_numpy(square)[None, None])
        session.obj_with_new_inputs = [0]
        remembered = session.output_dict_per_obj[number]["non_cond_frame_outputs"]
        last_seen = first_mask
        for index, frame in enumerate(frames):
            with self._autocast():
                output = self._model(session, frame_idx=index, frame=self._pixels(frame))
            # The session would keep megabytes for each frame that the model no longer reads.
            session.processed_frames = None
            remembered.pop(index - self._model.config.max_object_pointers_in_encoder, None)
            if index:
                marked = _mask_for(frame, output.pred_masks[0, 0].float().cpu().numpy())
                mask = nearest_piece(marked, last_seen)
                last_seen = mask if mask.any() else last_seen
                yield mask

    def _autocast(self) -> torch.autocast:
        return pretrained.computing_in(self._precision, self._device)

    def _pixels(self, frame: np.ndarray) -> Tensor:
        square = cv2.resize(frame, (self._size, self._size), interpolation=cv2.INTER_AREA)
        return normalised_rgb(torch.from_numpy(square)[None].to(self._device))

    def _decode(self, features: list[Tensor], points: list[Any], labels: list[int]) -> np.ndarray:
        """Return (mask, row, column) logits: three for one point, and otherwise one."""
        sparse, dense = self._model.get_prompt_embeddings(
            input_points=self._size * torch.tensor([[points]], device=self._device),
            input_labels=torch.tensor([[labels]], device=self._device),
        )
        logits, *_ = self._model.mask_decoder(
            image_embeddings=features[-1],
            image_positional_embeddings=self._model.get_image_wide_positional_embeddings(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=len(points) == 1,
            high_resolution_features=features[:-1],
        )
        return logits[0, 0].cpu().numpy()


def _is_backdrop(logits: np.ndarray) -> bool:
    """Whether an answer has leaked into the sky or the ground: it is wide, and has no firm edge."""
    stability = (logits > 1).sum() / max((logits > -1).sum(), 1)
    return (logits > 0).any(0).mean() > _BACKDROP_WIDTH_SHARE and stability < _BACKDROP_STABILITY


def _mask_for(frame: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return (cv2.resize(logits, frame.shape[1::-1]) > 0).astype(np.uint8)


def _load_model(source: str | Path, size: int) -> Any:
    """The weights suit any size, but the layers are built for the one in the configuration."""
    published = hub_models.load_model(source, "Sam2VideoModel", ["sam2_video"])
    config, sizes = published.config, [[size // stride] * 2 for stride in _FEATURE_STRIDES]
    config.image_size = config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_feature_sizes = sizes
    config.memory_attention_rope_feat_sizes = sizes[-1]
    model = type(published)(config)
    model.load_state_dict(published.state_dict())
    return model.eval()
