"""Finds, reads and writes checkpoints: a folder of JSON settings and safetensors."""

from __future__ import annotations

import contextlib
import hashlib
import json
import pickle
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import safetensors.torch
import torch
from torch import Tensor, nn

from envwrappers.base import MAX_SIDE_PIXELS
from envwrappers.bounded import parse_object, read_text
from envwrappers.files import write_atomically

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
MAX_CONFIG_BYTES = 1_000_000
#: Far above any real network, so that a damaged file cannot ask for an endless one.
MAX_LAYERS = 100
#: This bounds the settings that no tensor's shape does, and that cost memory only in use.
MAX_SIZE = 65_536
#: What MineStudio's training puts before the name of each tensor.
LIGHTNING_PREFIX = "mine_policy."

_Settings = TypeVar("_Settings")
_Network = TypeVar("_Network", bound=nn.Module)

_NEXT = ".next"
_SHIPPED = Path(__file__).parent / "weights"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class CheckpointError(ValueError):
    """A checkpoint is missing, damaged or not of the kind asked for."""

    def __init__(self, file: str | Path, cause: str) -> None:
        super().__init__(file, cause)
        self.file = file
        self.cause = cause

    def __str__(self) -> str:
        return f"Cannot load {self.file}: {self.cause}"


def shipped_names() -> list[str]:
    return sorted(folder.name for folder in _SHIPPED.glob("*"))


def locate(source: str | Path) -> Path:
    """Return the folder or file for a shipped name, a path or a hub id."""
    path = _path_of(source)
    _finish_saving(path)
    return path


def _path_of(source: str | Path) -> Path:
    shipped = shipped_names()
    if source in shipped:  # Only a str can equal one, so Path("nano") is a local folder.
        return _SHIPPED / source
    path = Path(source).expanduser()
    if path.is_file() and path.name in (CONFIG_FILE, WEIGHTS_FILE):
        return path.parent
    if (path / "state.pt").is_file():  # A training run's folder stands for its checkpoint.
        return path / "policy"
    if path.exists():
        return path
    if isinstance(source, str) and _HUB_ID.fullmatch(source) and not path.parent.is_dir():
        return _download(source)
    raise CheckpointError(
        source, f"there is no such file or folder, and the shipped presets are {shipped}."
    )


def _download(hub_id: str) -> Path:
    import huggingface_hub.errors

    try:
        files = [CONFIG_FILE, WEIGHTS_FILE]
        return Path(huggingface_hub.snapshot_download(hub_id, allow_patterns=files))
    except (OSError, ValueError, huggingface_hub.errors.HfHubHTTPError) as error:
        cause = f"there is no such file or folder, and the hub did not supply it ({error})."
        raise CheckpointError(hub_id, cause) from error


def read_config(folder: Path) -> dict[str, Any]:
    _finish_saving(folder)
    file = _existing(folder / CONFIG_FILE)
    try:
        config = parse_object(read_text(file, MAX_CONFIG_BYTES))
    except json.JSONDecodeError as error:
        raise CheckpointError(file, f"it is not valid JSON ({error}).") from error
    except ValueError as error:
        raise CheckpointError(file, f"{error}.") from error
    if "policy" in config and (version := config.get("format_version")) != FORMAT_VERSION:
        cause = f"its format version is {version!r:.40}, and this crossview reads {FORMAT_VERSION}."
        raise CheckpointError(file, cause)
    return config


def require_trained(path: Path) -> None:
    """Refuse the checkpoint of a run that has learned nothing yet, which would look like any."""
    training = read_config(path).get("training") if path.is_dir() else None
    if isinstance(training, dict) and training.get("rounds_done") == 0:
        raise CheckpointError(path, "its run has not finished a round of training. Resume it.")


def read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(_existing(file))
    except safetensors.SafetensorError as error:
        raise CheckpointError(file, f"it is truncated or not safetensors ({error}).") from error


def read_torch_file(file: Path, device: str = "cpu") -> Any:
    """Read a ``torch.save`` file that holds only tensors and plain containers."""
    _existing(file)
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:  # torch.save never compresses.
                if sum(each.file_size for each in archive.infolist()) > 2 * file.stat().st_size:
                    raise ValueError("it unpacks to over twice its size")
        return torch.load(file, map_location=device, weights_only=True)
    except pickle.UnpicklingError as error:
        cause = "it is not a torch file, or holds objects that are unsafe to unpickle."
        raise CheckpointError(file, cause) from error
    except Exception as error:  # pickle documents no closed list of errors for damaged data.
        raise CheckpointError(file, f"it is truncated or not a torch file ({error}).") from error


def read_network(
    folder: Path,
    config: Mapping[str, Any],
    settings_class: type[_Settings],
    build: Callable[[_Settings], _Network],
) -> tuple[_Network, Path]:
    """Return the network in one of our checkpoints, and the file that held its weights."""
    config_file, file = folder / CONFIG_FILE, folder / WEIGHTS_FILE
    try:
        adapter = pydantic.TypeAdapter(settings_class)
        settings = adapter.validate_python(config.get("settings"))
        _check_sizes(adapter.dump_python(settings))
        with torch.device("meta"):  # Shapes and no values, so none can be left random.
            network = build(settings)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ("settings", *first["loc"])))
        raise CheckpointError(config_file, f"its {where}: {first['msg']}") from error
    except (ValueError, TypeError, RuntimeError, ArithmeticError) as error:
        raise CheckpointError(config_file, f"its settings are not valid ({error})") from error
    assign_weights(network, read_tensors(file), file)
    return network, file


def _check_sizes(setting: Any, name: str = "") -> None:
    if isinstance(setting, dict):
        for key, value in setting.items():
            _check_sizes(value, key)
    elif isinstance(setting, tuple | list):
        for value in setting:
            _check_sizes(value, name)
    elif type(setting) is int:
        least, most = (1, MAX_SIDE_PIXELS) if name == "image_size" else (0, MAX_SIZE)
        if not least <= setting <= most:
            raise ValueError(f"{name} is limited to {least} to {most:,}, and is {setting}.")


def count_parts(names: Iterable[str], prefix: str) -> int:
    """Return how many modules, such as numbered blocks, lie directly under a prefix."""
    return len({name[len(prefix) :].split(".")[0] for name in names if name.startswith(prefix)})


def assign_weights(network: nn.Module, tensors: Mapping[str, Tensor], file: Path) -> None:
    """Give a network these tensors, which must be exactly the ones that it has."""
    expected = network.state_dict()
    problems = [f"{name} is missing" for name in expected if name not in tensors]
    for name, tensor in tensors.items():
        if name not in expected:
            problems.append(f"{name} is unknown")
        elif tensor.shape != expected[name].shape:
            problems.append(f"{name} is {list(tensor.shape)}, not {list(expected[name].shape)}")
        elif tensor.numel() * tensor.element_size() > tensor.untyped_storage().nbytes():
            problems.append(f"{name} declares more values than it holds")
    if problems:
        more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise CheckpointError(file, f"mismatched tensors: {'; '.join(problems[:3])}{more}.")
    # The copy frees the network from the file, which safetensors maps into memory.
    owned = {name: tensors[name].to(expected[name].dtype, copy=True) for name in expected}
    network.load_state_dict(owned, assign=True)


def write_checkpoint(
    folder: str | Path,
    policy: str,
    details: Mapping[str, Any],
    tensors: Mapping[str, Tensor] | Callable[[Path], None] | None = None,
) -> None:
    """Whatever stops it, the folder loads as the old checkpoint or as the new, never a mixture.

    Both files are written under other names first. Moving the weights into place is what decides,
    and whoever next opens the folder moves the settings after them if need be.

    Args:
        tensors: or a function that writes them to a file, in one move.
    """
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    config = {"format_version": FORMAT_VERSION, "policy": policy, **details}
    text = json.dumps(config, indent=2).encode() + b"\n"
    _finish_saving(folder)
    next_config, next_weights = folder / (CONFIG_FILE + _NEXT), folder / (WEIGHTS_FILE + _NEXT)
    next_config.unlink(missing_ok=True)
    try:
        if tensors is None:
            write_atomically(folder / CONFIG_FILE, text)
        else:
            if callable(tensors):
                tensors(next_weights)
            else:
                packed = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
                write_atomically(next_weights, safetensors.torch.save(packed))
            write_atomically(next_config, text)
            next_weights.replace(folder / WEIGHTS_FILE)
    finally:
        _finish_saving(folder)
        next_config.unlink(missing_ok=True)
        next_weights.unlink(missing_ok=True)


def _finish_saving(folder: Path) -> None:
    next_config = folder / (CONFIG_FILE + _NEXT)
    if next_config.exists() and not (folder / (WEIGHTS_FILE + _NEXT)).exists():
        with contextlib.suppress(FileNotFoundError):  # The writer is alive, and was quicker.
            next_config.replace(folder / CONFIG_FILE)


def sha256_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_of(path: Path) -> str:
    """Return what changes with a checkpoint's settings as well as with its weights."""
    files = [path] if path.is_file() else [path / CONFIG_FILE, path / WEIGHTS_FILE]
    return "-".join(sha256_of(file)[:16] for file in files if file.exists())


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise CheckpointError(file, "the file is missing.")
    return file
