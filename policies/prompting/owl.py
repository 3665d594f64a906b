"""The local pointer: OWL-ViT, an open-vocabulary detector."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from torch import Tensor

from envwrappers.renewal import GoalNotFound
from policies import hub_models
from policies.checkpoints import CheckpointError
from policies.fast.precision import (
    MixedPrecision,
    checked_device,
    checked_mixed_precision,
    mixed_precision,
)
from policies.prompting import pretrained
from policies.prompting.marks import Marks, checked_text

OWL_HUB_ID = "google/owlvit-base-patch32"
#: Game art scores far below photographs, for which 0.1 is usual. Below this most matches are
#: wrong, such as a banner for "the door".
DEFAULT_THRESHOLD = 0.04

_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_STD = (0.26862954, 0.26130258, 0.27577711)
_GREY = (128, 128, 128)
#: "On the left" chooses among the boxes that have at least this share of the best score.
_RIVAL_SHARE = 0.5
#: A box with this score may be the object, though it is too doubtful to be chosen.
_POSSIBLE_SCORE = 0.02
_ADVICE = "Mark the object with a click or a box."
_ARTICLE = re.compile(r"^(the|an?) ", re.IGNORECASE)
_SIDES = (
    re.compile(r"(?P<object>.+) (on|to|at) the (?P<side>left|right)", re.IGNORECASE),
    re.compile(r"(?P<side>left|right)(most|-most|-hand)? (?P<object>.+)", re.IGNORECASE),
)


class OwlPointer:
    """Finds an object by its name. It keeps the last image's encoding for further words.

    Args:
        threshold: the least score, from 0 to 1, that counts as found.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        device: str | torch.device = "cpu",
        precision: MixedPrecision = "float32",
        threshold: float = DEFAULT_THRESHOLD,
    ) -> None:
        if not 0 <= threshold <= 1:
            raise ValueError(f"OWL-ViT's threshold is from 0 to 1, not {threshold}.")
        self.threshold = threshold
        self._device = checked_device(device)
        self._precision = checked_mixed_precision(self._device, precision)
        self._model = model.to(self._device)
        self._tokenizer = tokenizer
        self._encoded: tuple[np.ndarray, Tensor, np.ndarray] | None = None

    @classmethod
    def load(
        cls,
        source: str | Path = OWL_HUB_ID,
        device: str | torch.device = "cpu",
        precision: MixedPrecision = "float32",
        threshold: float = DEFAULT_THRESHOLD,
    ) -> Self:
        """Open an OWL-ViT from a hub id, or a folder that also has its tokenizer."""
        model = hub_models.load_model(source, "OwlViTForObjectDetection", ("owlvit",))
        folder = Path(source).expanduser()
        try:
            tokenizer = hub_models.import_transformers().CLIPTokenizer.from_pretrained(
                folder if folder.is_dir() else source
            )
        except (OSError, ValueError, TypeError) as error:
            raise CheckpointError(source, f"its tokenizer could not be read ({error}).") from error
        if len(tokenizer) != model.config.text_config.vocab_size:  # An absent one loads as empty.
            raise CheckpointError(source, "its tokenizer is missing, or is another model's.")
        return cls(model, tokenizer, device, precision, threshold)

    @torch.inference_mode()
    def locate(self, image: ArrayLike, text: str) -> Marks:
        """Return a box round the best match; with "left" or "right", the one furthest that way."""
        pixels, text = pretrained.checked_image(image), checked_text(text)
        name, side = split_side(text)
        query = self._query(name)
        features, boxes = self._encoding_of(pixels)
        scores = self._model.class_predictor(features, query)[0][0, :, 0].sigmoid().cpu().numpy()
        if (best := scores.max(initial=0)) <= self.threshold:
            raise GoalNotFound(
                f"Nothing found for {text!r}: OWL-ViT's best score is {best:.3f}, and its "
                f"threshold is {self.threshold:g}. {_ADVICE}"
            )
        if side is None:
            return Marks(box=boxes[scores.argmax()])
        rivals = boxes[scores >= max(self.threshold, _RIVAL_SHARE * best)]
        box = outermost(rivals, boxes[scores >= _POSSIBLE_SCORE], side)
        if box is None:
            raise GoalNotFound(
                f"OWL-ViT is unsure which is {text!r}: a doubtful match lies further {side} than "
                f"its good ones. {_ADVICE}"
            )
        return Marks(box=box)

    def _query(self, name: str) -> Tensor:
        owl = self._model.owlvit
        tokens = self._tokenizer(f"a photo of a {name}", return_tensors="pt").to(self._device)
        if tokens["input_ids"].shape[1] > owl.config.text_config.max_position_embeddings:
            raise ValueError(f"{name!r} is too long for OWL-ViT, which reads about ten words.")
        pooled = owl.text_model(tokens["input_ids"], tokens["attention_mask"]).pooler_output
        return owl.text_projection(pooled)[None]

    def _encoding_of(self, pixels: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Return the features and the (x0, y0, x1, y1) of each box that lies on the image."""
        encoded = self._encoded
        if encoded is None or not np.array_equal(encoded[0], pixels):
            # Padded, because the small objects of a wide frame go unrecognised when stretched.
            side = self._model.config.vision_config.image_size
            square = ImageOps.pad(
                Image.fromarray(pixels), (side, side), color=_GREY, centering=(0, 0)
            )
            inputs = pretrained.normalised(square, _CLIP_MEAN, _CLIP_STD).to(self._device)
            # Only here: bfloat16 is too coarse for coordinates.
            with mixed_precision(self._device, self._precision):
                grid = self._model.image_embedder(inputs)[0].float()
            features = grid.flatten(1, 2)
            shares = self._model.box_predictor(features, grid)[0].cpu().numpy()
            size = pixels.shape[1::-1]
            centres, spans = np.hsplit(shares * max(size), 2)
            boxes = np.hstack([centres - spans / 2, centres + spans / 2]).clip(0, size * 2)
            on_image = (centres < size).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
            self._encoded = encoded = pixels, features[:, on_image], boxes[on_image]
        return encoded[1:]


def outermost(likely: np.ndarray, possible: np.ndarray, side: str) -> np.ndarray | None:
    """Return the likely (x0, y0, x1, y1) furthest to a side, unless a possible one is beyond it.

    >>> boxes = np.array([[0, 0, 2, 2], [4, 0, 6, 2], [8, 0, 9, 2]])
    >>> outermost(boxes[1:], boxes, "right").tolist(), outermost(boxes[1:], boxes, "left")
    ([8, 0, 9, 2], None)
    """
    outwards = -1 if side == "left" else 1
    box = likely[(outwards * likely[:, ::2].mean(axis=1)).argmax()]
    is_beyond = outwards * possible[:, ::2].mean(axis=1) > (outwards * box[::2]).max()
    return None if is_beyond.any() else box


def split_side(text: str) -> tuple[str, str | None]:
    """Part an object's name from "left" or "right", which a detector does not understand.

    >>> split_side("The sheep on the right."), split_side("the leftmost chest"), split_side("a cow")
    (('sheep', 'right'), ('chest', 'left'), ('cow', None))
    """
    name = _ARTICLE.sub("", text.rstrip(".!"))
    for pattern in _SIDES:
        if match := pattern.fullmatch(name):
            return match["object"], match["side"].lower()
    return name, None
