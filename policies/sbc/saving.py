"""An S-BC checkpoint: the settings, the encoder's source, and the whole table.

``bundle`` has what else it carries.
"""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pydantic
import torch

from envwrappers.runtime.outputs import owning
from policies import checkpoints
from policies.checkpoints import CONFIG_FILE, WEIGHTS_FILE, CheckpointError
from policies.encoders import Encoder, load_encoder
from policies.fast.precision import Precision
from policies.sbc import bundle
from policies.sbc.settings import SBCSettings, Thresholds
from policies.sbc.table import Entry, Table
from policies.sbc.table_file import Contents, holds_table, read_contents, read_table, write_table
from policies.vpt import released
from policies.vpt.loading import DEFAULT_SOURCE

POLICY_NAME = "sbc"
#: All that a saved policy consists of.
PARTS = (CONFIG_FILE, WEIGHTS_FILE, bundle.RECORDINGS_FOLDER, bundle.ENCODER_FOLDER)


@dataclass(frozen=True)
class Details:
    """``contents_sha256`` covers the encoder's identity and the demonstrations' fingerprints."""

    settings: SBCSettings
    thresholds: Thresholds
    encoder: str
    precision: Precision
    contents_sha256: str
    rows_checksum: str | None = None


def write(
    folder: Path,
    table: Table,
    encoder: Encoder,
    settings: SBCSettings,
    thresholds: Thresholds,
    recordings: bool,
) -> None:
    folder = folder.expanduser()
    check_replaceable(folder)
    if not encoder.source:
        message = "The encoder was made in memory, so load() will need it again as encoder=."
        warnings.warn(message, stacklevel=3)
    precision: Precision = getattr(encoder, "precision", "float32")
    with owning(folder, wait=True):
        folder = folder.resolve()
        subfolders = bundle.pack_recordings(folder, table.entries if recordings else ())
        source = bundle.pack_encoder(folder, encoder)
        contents = _contents_sha256(table, encoder)
        details = Details(settings, thresholds, source, precision, contents, table.checksum)
        entries = tuple(bundle.as_saved(entry, folder) for entry in table.entries)
        checkpoints.write_checkpoint(
            folder,
            POLICY_NAME,
            asdict(details),
            lambda file: write_table(table, file, encoder.identity, entries),
        )
        bundle.drop_unused(folder, subfolders, source)


def check_replaceable(folder: Path) -> None:
    """Refuse to write over or hide another kind of checkpoint, which may be the encoder itself."""
    if folder.is_file():
        raise ValueError(f"{folder} is a file, and a policy is saved in a folder.")
    if folder.exists() and _holds_another_checkpoint(folder):
        raise ValueError(f"{folder} holds a checkpoint that is not S-BC. Choose another folder.")


def read_details(source: str | Path) -> tuple[Path, Details]:
    if source == POLICY_NAME and not Path(source).exists():
        raise CheckpointError(source, "S-BC needs demonstrations. Run: crossview index FOLDER")
    folder = checkpoints.locate(source)
    if (config := _config(folder)) is None:
        raise CheckpointError(folder / CONFIG_FILE, "it is not an S-BC policy.")
    try:
        return folder, pydantic.TypeAdapter(Details).validate_python(config)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"its {'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise CheckpointError(folder / CONFIG_FILE, cause) from error


def load_saved_encoder(
    folder: Path,
    saved: Details,
    encoder: str | Path | Encoder | None,
    device: str | torch.device,
    precision: Precision | None,
) -> Encoder:
    if encoder is None and not saved.encoder:
        raise CheckpointError(folder, "its encoder was made in memory. Pass it as encoder=.")
    precision = precision or saved.precision
    try:
        if encoder is None and saved.encoder == DEFAULT_SOURCE:
            # It was the shipped one that was saved, whatever the working folder holds now.
            shipped = load_encoder(checkpoints.shipped_folder(DEFAULT_SOURCE), device, precision)
            shipped.source = DEFAULT_SOURCE
            return shipped
        is_carried = saved.encoder.startswith(f"{bundle.ENCODER_FOLDER}/")
        source = folder / saved.encoder if is_carried else saved.encoder
        return load_encoder(encoder or source, device, precision)
    except CheckpointError as error:
        cause = f"it needs its encoder; if that has moved, pass it as encoder=. {error}"
        raise CheckpointError(folder, cause) from error


def read_saved_table(folder: Path, saved: Details, encoder: Encoder) -> Table:
    table = read_table(folder / WEIGHTS_FILE, encoder.identity)
    if not len(table) or table.latents.shape[1] != encoder.size:
        raise CheckpointError(folder / WEIGHTS_FILE, f"its latents are {table.latents.shape}.")
    is_same_save = saved.rows_checksum is None or saved.rows_checksum == table.checksum
    if not is_same_save or _contents_sha256(table, encoder) != saved.contents_sha256:
        cause = f"its {CONFIG_FILE} and {WEIGHTS_FILE} come from different saves. Save it again."
        raise CheckpointError(folder, cause)
    return replace(table, entries=_found_from(folder, table.entries))


def read_saved_contents(folder: Path) -> Contents:
    """Say what a saved policy was made from, without opening its encoder or its rows."""
    contents = read_contents(folder / WEIGHTS_FILE)
    return replace(contents, entries=_found_from(folder, contents.entries))


def _found_from(folder: Path, entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
    folder = folder.resolve()
    return tuple(bundle.as_loaded(entry, folder) for entry in entries)


def _contents_sha256(table: Table, encoder: Encoder) -> str:
    contents = " ".join((encoder.identity, *(entry.fingerprint for entry in table.entries)))
    return hashlib.sha256(contents.encode()).hexdigest()


def _holds_another_checkpoint(folder: Path) -> bool:
    if checkpoints.locate(folder) != folder:  # A training run's folder.
        return True
    if (folder / CONFIG_FILE).exists():
        return _config(folder) is None
    if (folder / WEIGHTS_FILE).exists():  # A first save that was cut off leaves the table alone.
        return not holds_table(folder / WEIGHTS_FILE)
    return any(folder.glob(f"*{released.WEIGHTS_SUFFIX}"))


def _config(folder: Path) -> dict | None:
    config = checkpoints.read_config(folder)
    return config if config.get("policy") == POLICY_NAME else None
