"""Finds the object at a point with SAM 2, and follows it through other frames."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from policies import hub_models
from policies.blocks.vit import normalised_rgb
from policies.fast.precision import (
    MixedPrecision,
    checked_device,
    checked_mixed_precision,
    mixed_precision,
)
from policies.relabelling.candidates import (
    Answer,
    Point,
    aimed_object,
    changes_between,
    standing_object,
)
from policies.relabelling.sightings import Sighting, expected_pieces, nearest_piece

_FEATURE_STRIDES = (4, 8, 16)
_ON_OBJECT, _TOP_LEFT, _BOTTOM_RIGHT = 1, 2, 3  # SAM 2's labels for a prompt's points.
# With no more of SAM 2's mask kept than this, its memory of the frame is of something else.
_LEAST_SHARE_KEPT = 0.5


class Tracker:
    """SAM 2's video model, run on frames stretched to a square of ``size`` pixels."""

    def __init__(
        self, source: str | Path, size: int, device: str, precision: MixedPrecision
    ) -> None:
        self._device = checked_device(device)
        self._size = size
        self._precision = checked_mixed_precision(self._device, precision)
        self._model = _load_model(source, size).to(self._device)

    @torch.inference_mode()
    def find(
        self,
        frame: np.ndarray,
        point: Point,
        is_place: bool = False,
        afterwards: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the 0/1 mask of the whole object at (x, y), in fractions of the frame.

        Args:
            is_place: the object may be as wide as the frame, as ground and sky are.
            afterwards: the frame once the object has been acted on.
        """
        ask = functools.partial(self._ask, self._encode(frame))
        changes = None if afterwards is None else changes_between(frame, afterwards)
        return _mask_for(frame, aimed_object(ask, point, is_place, changes).logits)

    @torch.inference_mode()
    def find_standing(
        self, frame: np.ndarray, point: Point, boxes: Sequence[Sequence[float]]
    ) -> np.ndarray:
        """Return the 0/1 mask of a thing at the point that fits a box, or else an empty one."""
        answer = standing_object(functools.partial(self._ask, self._encode(frame)), point, boxes)
        return _mask_for(frame, answer.logits) if answer else np.zeros_like(frame[..., 0])

    @torch.inference_mode()
    def outline(self, frame: np.ndarray, box: ArrayLike) -> np.ndarray:
        """Return the 0/1 mask of the object in (left, top, right, bottom), in fractions."""
        (answer,) = self._ask(self._encode(frame), np.reshape(box, (2, 2)), None)
        return _mask_for(frame, answer.logits)

    def start(self, frame: np.ndarray, mask: np.ndarray) -> Track:
        """Begin to follow the object that a 0/1 mask marks, which must not be empty."""
        return Track(self, frame, mask)

    def follow(
        self,
        frames: Sequence[np.ndarray],
        first_mask: np.ndarray,
        turns: Sequence[np.ndarray] | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the mask of the first frame's object in each later one; empty where it is lost.

        Args:
            turns: for each later frame, as ``Track.advance`` takes them.
        """
        track = self.start(frames[0], first_mask)
        for index, frame in enumerate(frames[1:]):
            yield track.advance(frame, None if turns is None else turns[index])

    def _autocast(self) -> torch.autocast:
        return mixed_precision(self._device, self._precision)

    def _pixels(self, frame: np.ndarray) -> Tensor:
        square = cv2.resize(frame, (self._size, self._size), interpolation=cv2.INTER_AREA)
        return normalised_rgb(torch.from_numpy(square)[None].to(self._device))

    def _encode(self, frame: np.ndarray) -> list[Tensor]:
        with self._autocast():
            return [x.float() for x in self._model.get_image_embeddings(self._pixels(frame))]

    def _ask(
        self, features: list[Tensor], corners: np.ndarray | None, point: Point | None
    ) -> list[Answer]:
        """Return three answers to a lone point, and otherwise one."""
        prompts: dict[int, Any] = {}
        if corners is not None:
            prompts[_TOP_LEFT], prompts[_BOTTOM_RIGHT] = corners.tolist()
        if point is not None:
            prompts[_ON_OBJECT] = point
        sparse, dense = self._model.get_prompt_embeddings(
            input_points=self._size * torch.tensor([[[*prompts.values()]]], device=self._device),
            input_labels=torch.tensor([[[*prompts]]], device=self._device),
        )
        logits, ious, *_ = self._model.mask_decoder(
            image_embeddings=features[-1],
            image_positional_embeddings=self._model.get_image_wide_positional_embeddings(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=corners is None,
            high_resolution_features=features[:-1],
        )
        return list(map(Answer, logits[0, 0].cpu().numpy(), ious[0, 0].tolist()))


class Track:
    """One object, followed a frame at a time. Its memory is bounded."""

    def __init__(self, tracker: Tracker, frame: np.ndarray, mask: np.ndarray) -> None:
        self._tracker = tracker
        device, size = tracker._device, tracker._size
        self._session = hub_models.import_transformers().Sam2VideoInferenceSession(
            inference_device=device,
            inference_state_device=device,
            video_storage_device=device,
            dtype=torch.float32,
        )
        # By area, so that a far object is not lost between the square's pixels.
        shares = cv2.resize(mask.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)
        square = torch.from_numpy(shares >= shares.max() / 2)
        number = self._session.obj_id_to_idx(0)
        self._session.add_mask_inputs(number, 0, square[None, None])
        self._session.obj_with_new_inputs = [0]
        self._remembered = self._session.output_dict_per_obj[number]["non_cond_frame_outputs"]
        self._index = -1
        self._last_seen, self._sighting = mask, Sighting.of(mask)
        self._marked_in(frame)

    def advance(self, frame: np.ndarray, turns: np.ndarray | None = None) -> np.ndarray:
        """Return the object's 0/1 mask in the next frame.

        Args:
            turns: (step, 2), the camera's pitch and yaw degrees in each step since the last frame.
                With them, what SAM 2 marks where the object cannot be is left out.
        """
        marked = self._marked_in(frame)
        if turns is None:
            mask = nearest_piece(marked, self._last_seen)
        else:
            self._sighting = self._sighting.after(turns.sum(0), len(turns))
            mask = expected_pieces(marked, self._sighting)
        if mask.any():
            self._last_seen, self._sighting = mask, self._sighting.renewed(mask)
        if mask.sum() <= _LEAST_SHARE_KEPT * marked.sum():
            self._forget_last_frame()
        return mask

    @torch.inference_mode()
    def _marked_in(self, frame: np.ndarray) -> np.ndarray:
        tracker, self._index = self._tracker, self._index + 1
        model = tracker._model
        with tracker._autocast():
            output = model(self._session, frame_idx=self._index, frame=tracker._pixels(frame))
        # The session would keep megabytes for each frame that the model no longer reads.
        self._session.processed_frames = None
        self._remembered.pop(self._index - model.config.max_object_pointers_in_encoder, None)
        return _mask_for(frame, output.pred_masks[0, 0].float().cpu().numpy())

    def _forget_last_frame(self) -> None:
        """Move the earlier frames up, so that SAM 2 goes on remembering the object itself."""
        earlier = {at + 1: kept for at, kept in self._remembered.items() if at < self._index}
        self._remembered.clear()
        self._remembered.update(earlier)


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
