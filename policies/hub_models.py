"""Opens a transformers model from the hub or a folder."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import safetensors

from policies import checkpoints
from policies.checkpoints import CheckpointError

_DINOV2_TYPES = ("dinov2", "dinov2_with_registers")


def import_transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise ValueError(
            "DINOv2, SAM 2 and OWL-ViT need transformers. Install it with: "
            "pip install 'crossview[hub]'"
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
                folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise CheckpointError(folder, f"transformers could not read it ({error}).") from error
    if missing := sorted(report["missing_keys"]):  # transformers leaves these random.
        raise CheckpointError(folder / checkpoints.WEIGHTS_FILE, f"{missing[0]} is missing.")
    return model.float().eval()


def load_dinov2(source: str | Path) -> Any:
    return load_model(source, "AutoModel", _DINOV2_TYPES)


@contextlib.contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """SAM 2's file also holds the video tracker, which transformers would warn of at each load."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()  # Reading a file that is already here takes no time.
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
