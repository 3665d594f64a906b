"""Opens a transformers model from the hub or a folder, and feeds it images."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import safetensors
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from envwrappers.goals import Goal, Interaction
from policies import checkpoints
from policies.checkpoints import CheckpointError

PromptPrecision = Literal["float32", "bfloat16"]


def import_transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise ValueError(
            "SAM 2 and OWL-ViT need transformers. Install it with: pip install 'crossview[hub]'"
        ) from error
    return transformers


def load_model(source: str | Path, class_name: str, model_types: Collection[str]) -> Any:
    """Return the model with every weight read from its file, or raise ``CheckpointError``."""
    transformers = import_transformers()
    folder = checkpoints.locate(source)
    if (model_type := checkpoints.read_config(folder).get("model_type")) not in model_types:
        cause = f"its model_type is {model_type!r}, not one of {sorted(model_types)}."
        raise CheckpointError(folder / checkpoints.CONFIG_FILE, cause)
    try:
        with _quietly(transformers.logging):
            model, report = getattr(transformers, class_name).from_pretrained(
                folder, use_safetensors=True, output_loading_info=True
            )
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise CheckpointError(folder, f"transformers could not read it ({error}).") from error
    if missing := sorted(report["missing_keys"]):  # transformers leaves these random.
        raise CheckpointError(folder / checkpoints.WEIGHTS_FILE, f"{missing[0]} is missing.")
    return model.float().eval()


@contextlib.contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """SAM 2's file also holds the video tracker, which transformers would warn of at each load."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def checked_precision(precision: PromptPrecision) -> PromptPrecision:
    if precision not in (choices := get_args(PromptPrecision)):
        raise ValueError(f"Unknown precision {precision!r}; choose from {choices}.")
    return precision


def computing_in(precision: PromptPrecision, device: torch.device) -> Any:
    """For the image encoders only: bfloat16 is too coarse for coordinates."""
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


def checked_image(image: ArrayLike) -> np.ndarray:
    """Return a copy as uint8 RGB, by the rules of a goal's view."""
    pixels = np.asarray(image)
    return Goal(pixels, np.zeros(pixels.shape[:2], np.uint8), Interaction.NONE).view


def normalised(image: Image.Image, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """Return (1, 3, height, width). transformers' own processor for SAM 2 needs torchvision."""
    pixels = torch.tensor(np.asarray(image)) / 255
    return ((pixels - torch.tensor(mean)) / torch.tensor(std)).permute(2, 0, 1)[None]
