"""Finds, reads and writes checkpoints: a folder of JSON settings and safetensors."""

from __future__ import annotations

import contextlib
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
from envwrappers.runtime.bounded import parse_object, read_text
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.identity import file_digest
from envwrappers.runtime.outputs import owning

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
#: The config's entry for the SHA-256 of the weights file. A checkpoint without it is not checked.
CHECKSUM_KEY = "weights_sha256"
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
_CHECKSUM_TRIES = 3  # A save may come between reading the weights and reading their checksum.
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


def shipped_folder(name: str) -> Path:
    return _SHIPPED / name


def is_stored(path: str | Path) -> bool:
    """Tell a checkpoint from a folder that only shares its name, such as a policy's source."""
    telltales = (CONFIG_FILE, "state.pt", "*.weights")
    return Path(path).is_file() or any(any(Path(path).glob(pattern)) for pattern in telltales)


def require_unshadowed(name: str, meaning: str) -> None:
    """Refuse a built-in name that is also that of a checkpoint in the working folder."""
    if is_stored(name):
        cause = (
            f"the name means both {meaning} and the checkpoint in {Path.cwd()}. "
            f"Write ./{name} for your own, or rename that."
        )
        raise CheckpointError(name, cause)


def as_source(path: Path) -> str:
    """Spell a path so that it cannot be taken for a built-in name.

    >>> as_source(Path("nano")), as_source(Path("runs/nano"))
    ('./nano', 'runs/nano')
    """
    return f"./{path}" if len(path.parts) == 1 and not path.is_absolute() else str(path)


def _path_of(source: str | Path) -> Path:
    shipped = shipped_names()
    if isinstance(source, str) and source in shipped:  # Path("nano") is a local folder.
        folder = shipped_folder(source)
        if is_stored(source) and digest_of(Path(source)) != digest_of(folder):
            require_unshadowed(source, f"the shipped one, {folder},")
        return folder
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
        # By name, since a mirror of the hub may serve a repository's files and not its listing.
        folder = Path(huggingface_hub.hf_hub_download(hub_id, CONFIG_FILE)).parent
        huggingface_hub.hf_hub_download(hub_id, WEIGHTS_FILE, revision=folder.name)
        return folder
    except (OSError, ValueError, huggingface_hub.errors.HfHubHTTPError) as error:
        # The library's own words blame the connection, whatever the reason was.
        is_uncached = isinstance(error, huggingface_hub.errors.LocalEntryNotFoundError)
        reason = (is_uncached and error.__cause__) or error
        cause = f"there is no such file or folder, and the hub did not supply it ({reason})."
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
        tensors = safetensors.torch.load_file(_existing(file))
    except safetensors.SafetensorError as error:
        raise CheckpointError(file, f"it is truncated or not safetensors ({error}).") from error
    _require_finite(tensors, file)
    require_intact(file)
    return tensors


def require_intact(file: Path) -> None:
    """Refuse weights that differ from those that the config beside them was saved with."""
    if file.name != WEIGHTS_FILE or not file.with_name(CONFIG_FILE).is_file():
        return
    for _ in range(_CHECKSUM_TRIES):
        if (found := file_digest(file)) == read_config(file.parent).get(CHECKSUM_KEY, found):
            return
    cause = (
        f"it is damaged, or from another save: its checksum is not the one in {CONFIG_FILE}. "
        f"Copy both again. If you changed the weights on purpose, remove {CHECKSUM_KEY} there."
    )
    raise CheckpointError(file, cause)


def _require_finite(tensors: Mapping[str, Tensor], file: Path) -> None:
    for name, tensor in tensors.items():
        # NaN spreads to the extremes, which take no memory to find.
        is_measured = tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel()
        if (
            is_measured
            and not tensor.is_meta
            and not torch.stack(tensor.aminmax()).isfinite().all()
        ):
            cause = f"its weights hold NaN or infinity, in {name}. Did its training diverge?"
            raise CheckpointError(file, cause)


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
    _require_finite(owned, file)
    network.load_state_dict(owned, assign=True)


def write_checkpoint(
    folder: str | Path,
    policy: str,
    details: Mapping[str, Any],
    tensors: Mapping[str, Tensor] | Callable[[Path], None] | None = None,
) -> None:
    """Whatever stops it, the folder loads as the old checkpoint or as the new, never a mixture.

    Both files are written under other names first. Moving the weights into place is what decides,
    and whoever next opens the folder moves the settings after them if need be. Writers take turns.

    Args:
        tensors: or a function that writes them to a file, in one move and with a checksum.
    """
    folder = Path(folder).expanduser()
    config = {"format_version": FORMAT_VERSION, "policy": policy, **details}
    config.pop(CHECKSUM_KEY, None)  # Details that were loaded describe other weights.
    with owning(folder, wait=True):
        _write_files(folder, config, tensors)


def _write_files(
    folder: Path,
    config: dict[str, Any],
    tensors: Mapping[str, Tensor] | Callable[[Path], None] | None,
) -> None:
    def text(**checksum: str) -> bytes:
        return json.dumps(config | checksum, indent=2).encode() + b"\n"

    _finish_saving(folder)
    next_config, next_weights = folder / (CONFIG_FILE + _NEXT), folder / (WEIGHTS_FILE + _NEXT)
    next_config.unlink(missing_ok=True)
    try:
        if tensors is None:
            write_atomically(folder / CONFIG_FILE, text())
        else:
            checksum = {}
            if callable(tensors):
                tensors(next_weights)
            else:
                packed = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
                write_atomically(next_weights, safetensors.torch.save(packed))
                checksum[CHECKSUM_KEY] = file_digest(next_weights)
            write_atomically(next_config, text(**checksum))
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


def digest_of(path: Path) -> str:
    """Return what changes with a checkpoint's settings as well as with its weights."""
    files = [path] if path.is_file() else [path / CONFIG_FILE, path / WEIGHTS_FILE]
    return "-".join(file_digest(file)[:16] for file in files if file.exists())


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise CheckpointError(file, "the file is missing.")
    return file
