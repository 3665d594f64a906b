"""Opens a DINOv2 through transformers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import safetensors

from policies import checkpoints
from policies.checkpoints import CheckpointError

MODEL_TYPES = ("dinov2", "dinov2_with_registers")


def load_dinov2(folder: Path) -> Any:
    try:
        import transformers
    except ImportError as error:
        message = "DINO needs transformers. Install it with: pip install 'crossview[hub]'"
        raise ValueError(message) from error
    if (model_type := checkpoints.read_config(folder).get("model_type")) not in MODEL_TYPES:
        cause = f"its model_type is {model_type!r}, not one of {MODEL_TYPES}."
        raise CheckpointError(folder / checkpoints.CONFIG_FILE, cause)
    try:
        model, report = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise CheckpointError(folder, f"transformers could not read it ({error}).") from error
    if missing := sorted(report["missing_keys"]):  # transformers leaves these random.
        raise CheckpointError(folder / checkpoints.WEIGHTS_FILE, f"{missing[0]} is missing.")
    return model
