"""Reads the files of OpenAI and of MineStudio. No code in them is ever run."""

from __future__ import annotations

import io
import pickle
import re
import reprlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import safetensors
from torch import Tensor

from policies import checkpoints
from policies.checkpoints import CheckpointError

WEIGHTS_SUFFIX = ".weights"
MODEL_SUFFIX = ".model"
MAX_MODEL_BYTES = 100_000  # The released ones are under 5,000.

# What each project's own loader uses when the files name no temperature.
_OPENAI_TEMPERATURE = 2.0
_MINESTUDIO_TEMPERATURE = 1.0
# What the trainers of MineStudio, STEVE-1 and the first GROOT put before each name.
_WRAPPERS = re.compile(r"^((mine_policy|module|agent|policy)\.)+")


@dataclass(frozen=True)
class Release:
    """What a released checkpoint holds, under its own names."""

    weights_file: Path
    tensors: Mapping[str, Tensor]
    settings_file: Path
    temperature: Any
    settings: Any = field(default_factory=dict)


def is_release(path: Path) -> bool:
    """Tell whether a file or folder holds VPT in one of the released layouts."""
    if path.is_dir():
        if _holds_openai_files(path):
            return True
        return "policy_kwargs" in checkpoints.read_config(path)
    if path.suffix in (WEIGHTS_SUFFIX, MODEL_SUFFIX):
        return True
    if path.suffix == ".safetensors":
        return False
    content = checkpoints.read_torch_file(path, device="meta")
    return any(name.startswith("net.img_process.") for name in _tensors_in(content))


def tensor_names(path: Path) -> list[str]:
    """Return the names in any released layout, reading no weights.

    A file that cannot be read has none. Whichever loader comes next says what is wrong with it.
    """
    try:
        if path.is_dir() and not _holds_openai_files(path):
            with safetensors.safe_open(path / checkpoints.WEIGHTS_FILE, "pt") as file:
                return list(file.keys())
        return list(_tensors_in(checkpoints.read_torch_file(weights_file_of(path), device="meta")))
    except (OSError, safetensors.SafetensorError, CheckpointError):
        return []


def read_release(path: Path) -> Release:
    """Read a hub folder, a Lightning file, or either OpenAI file or the folder that holds them."""
    if path.is_dir() and not _holds_openai_files(path):
        return _read_hub(path)
    if path.is_dir():
        weights = weights_file_of(path)
        return _read_torch(weights, _model_beside(weights))
    if path.suffix == MODEL_SUFFIX:
        return _read_torch(weights_file_of(path), path)
    if path.suffix == ".safetensors":
        raise CheckpointError(path, f"name it {checkpoints.WEIGHTS_FILE}, beside its config.json.")
    model = _model_beside(path) if path.suffix == WEIGHTS_SUFFIX else None
    try:
        return _read_torch(path, model)
    except CheckpointError as error:
        if error.file != model:
            raise
        # The temperature is the only thing that the tensors cannot tell.
        warnings.warn(f"{error} Going on without it, with the official settings.", stacklevel=2)
        return _read_torch(path, None)


def weights_file_of(path: Path) -> Path:
    """Return the file of tensors that a file, or a folder of OpenAI's files, stands for."""
    if path.is_dir():
        return _only_weights(path, _files(path, WEIGHTS_SUFFIX))
    if path.suffix == MODEL_SUFFIX:
        return _only_weights(path, _partners(path, WEIGHTS_SUFFIX))
    return path


def is_ours(path: Path) -> bool:
    return (path / checkpoints.CONFIG_FILE).is_file() and "policy" in checkpoints.read_config(path)


def entry(nested: Any, *keys: str, default: Any = None) -> Any:
    """Return ``nested[keys[0]][keys[1]]...``, or the default where that leads nowhere."""
    for key in keys:
        if not isinstance(nested, Mapping) or key not in nested:
            return default
        nested = nested[key]
    return nested


def _read_hub(folder: Path) -> Release:
    config = checkpoints.read_config(folder)
    config_file, file = folder / checkpoints.CONFIG_FILE, folder / checkpoints.WEIGHTS_FILE
    if "policy_kwargs" not in config:
        raise CheckpointError(config_file, "it has no policy_kwargs. Is this another model?")
    return _from_minestudio(file, checkpoints.read_tensors(file), config_file, config)


def _from_minestudio(
    file: Path, tensors: Mapping[str, Tensor], settings_file: Path, config: Any
) -> Release:
    if entry(config, "nucleus_prob") is not None:
        message = f"{settings_file} sets nucleus_prob, but actions are drawn from all classes."
        warnings.warn(message, stacklevel=2)
    temperature = entry(config, "temperature")
    temperature = _MINESTUDIO_TEMPERATURE if temperature is None else temperature
    settings = entry(config, "policy_kwargs", default={})
    return Release(file, tensors, settings_file, temperature, settings)


def _read_torch(file: Path, model_file: Path | None) -> Release:
    arguments = _read_model(model_file) if model_file else {}
    content = checkpoints.read_torch_file(file)
    tensors = _tensors_in(content)
    if entry(content, "state_dict") is not None and not model_file:
        return _from_minestudio(file, tensors, file, entry(content, "hyper_parameters", "model"))
    temperature = entry(arguments, "pi_head_opts", "temperature", default=_OPENAI_TEMPERATURE)
    settings = entry(arguments, "net", "args", default={})
    return Release(file, tensors, model_file or file, temperature, settings)


def _tensors_in(content: Any) -> dict[str, Tensor]:
    flat = entry(content, "state_dict", default=content)
    return {
        _WRAPPERS.sub("", str(name)): value
        for name, value in (flat.items() if isinstance(flat, Mapping) else ())
        if isinstance(value, Tensor)
    }


class _PlainUnpickler(pickle.Unpickler):
    """Builds dicts, lists, numbers and strings, none of which needs a class to be looked up."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is unsafe to unpickle")


def _read_model(file: Path) -> Any:
    if file.stat().st_size > MAX_MODEL_BYTES:
        raise CheckpointError(file, f"it is over the limit of {MAX_MODEL_BYTES:,} bytes.")
    try:
        content = _PlainUnpickler(io.BytesIO(file.read_bytes())).load()
    except Exception as error:  # pickle documents no closed list of errors for damaged data.
        raise CheckpointError(file, f"it is not a pickle of plain settings ({error}).") from error
    if not isinstance(entry(content, "model", "args", "net", "args"), Mapping):
        cause = f"it has no settings at model.args.net.args, only {reprlib.repr(content)}."
        raise CheckpointError(file, cause)
    return content["model"]["args"]


def _holds_openai_files(folder: Path) -> bool:
    if (folder / checkpoints.CONFIG_FILE).exists():
        return False
    return bool(_files(folder, WEIGHTS_SUFFIX) or _files(folder, MODEL_SUFFIX))


def _files(folder: Path, suffix: str) -> list[Path]:
    # macOS leaves a hidden "._" twin beside each file that it copies.
    return sorted(file for file in folder.glob(f"[!.]*{suffix}") if file.is_file())


def _partners(file: Path, suffix: str) -> list[Path]:
    """Return the files that may go with this one. ``2x.model`` serves every 2x release."""
    if file.with_suffix(suffix).is_file():
        return [file.with_suffix(suffix)]
    others = _files(file.parent, suffix)
    if width := re.search(r"\dx$", file.stem):
        return [other for other in others if other.stem.endswith(width[0])] or _lone(file, others)
    return _lone(file, others)


def _lone(file: Path, others: list[Path]) -> list[Path]:
    """A folder's only two files go together, whatever they are called."""
    return others if len(others) == len(_files(file.parent, file.suffix)) == 1 else []


def _model_beside(weights: Path) -> Path | None:
    return next(iter(_partners(weights, MODEL_SUFFIX)), None)


def _only_weights(source: Path, candidates: list[Path]) -> Path:
    if not candidates:
        raise CheckpointError(source, f"its {WEIGHTS_SUFFIX} file is missing.")
    if len(candidates) > 1:
        names = ", ".join(file.name for file in candidates)
        raise CheckpointError(source, f"give the path of one of its weights files: {names}.")
    return candidates[0]
