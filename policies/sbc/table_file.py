"""Stores a table as safetensors, and maps its latents back into memory."""

from __future__ import annotations

import json
import os
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydantic
import safetensors
import safetensors.numpy

from policies.checkpoints import CheckpointError
from policies.sbc.table import SMALL_COLUMNS, Entry, Table, map_latents

FORMAT_VERSION = 1

_HEADER_LENGTH_BYTES = 8


@dataclass(frozen=True)
class Contents:
    encoder_identity: str
    entries: tuple[Entry, ...]


_CONTENTS = pydantic.TypeAdapter(Contents)


def write_table(
    table: Table, file: Path, encoder_identity: str, entries: tuple[Entry, ...] | None = None
) -> None:
    """Replace the file in one move. Tables that map the old one keep working.

    Args:
        entries: to store in place of the table's own.
    """
    stored = Contents(encoder_identity, table.entries if entries is None else entries)
    contents = json.dumps(_CONTENTS.dump_python(stored), default=str)  # Any path survives this.
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "contents": contents,
        "checksum": _checksum(table, contents),
    }
    tensors = {name: getattr(table, name) for name in ("latents", *SMALL_COLUMNS)}
    # safetensors writes under a name of its own choice, which a kill would leave for ever.
    drafts = file.with_name(f".{file.name}.drafts")
    shutil.rmtree(drafts, ignore_errors=True)
    drafts.mkdir()
    try:
        (draft := drafts / "table").touch()
        usual_mode = draft.stat().st_mode
        safetensors.numpy.save_file(tensors, draft, metadata)
        draft.chmod(usual_mode)  # safetensors makes a file that only its owner can read.
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(file)
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write {file}: {error}") from error
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def read_table(file: Path, encoder_identity: str) -> Table:
    """Raise ``CheckpointError`` if the file is damaged, or holds another encoder's latents."""
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            metadata = stored.metadata() or {}
            if (version := metadata["format_version"]) != str(FORMAT_VERSION):
                ours = f"this crossview reads {FORMAT_VERSION}"
                raise CheckpointError(file, f"its format version is {version}, and {ours}.")
            small = {name: np.array(stored.get_tensor(name)) for name in SMALL_COLUMNS}
        contents = _CONTENTS.validate_python(json.loads(metadata["contents"]))
        table = Table(contents.entries, _map_stored_latents(file), **small)
        _check_shapes(table)
    except CheckpointError:
        raise
    except FileNotFoundError as error:
        raise CheckpointError(file, "the file is missing.") from error
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise CheckpointError(file, f"it is not a whole S-BC index ({error}).") from error
    if "checksum" in metadata and metadata["checksum"] != _checksum(table, metadata["contents"]):
        cause = "it is damaged: its checksum is wrong. Copy it again, or index again."
        raise CheckpointError(file, cause)
    if contents.encoder_identity != encoder_identity:
        cause = (
            f"its latents come from encoder {contents.encoder_identity[:12]}, and this encoder is "
            f"{encoder_identity[:12]}: its weights, preprocessing or precision differ. "
            "Pass the first as encoder=, or index the demonstrations again."
        )
        raise CheckpointError(file, cause)
    return table


def read_contents(file: Path) -> Contents:
    """Read only what the file says of its demonstrations and its encoder."""
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            return _CONTENTS.validate_python(json.loads((stored.metadata() or {})["contents"]))
    except (safetensors.SafetensorError, OSError, ValueError, KeyError) as error:
        raise CheckpointError(file, f"it is not a whole S-BC index ({error}).") from error


def holds_table(file: Path) -> bool:
    """Say whether ``write_table`` made this file, at any version and for any encoder."""
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            return {"latents", *SMALL_COLUMNS} <= set(stored.keys())
    except safetensors.SafetensorError:
        return False


def _checksum(table: Table, contents: str) -> str:
    return f"{table.checksum}-{zlib.crc32(contents.encode()):08x}"


def _map_stored_latents(file: Path) -> np.ndarray:
    """safetensors would hand numpy a copy, so find the bytes from its header."""
    with file.open("rb") as stream:
        header_bytes = int.from_bytes(stream.read(_HEADER_LENGTH_BYTES), "little")
        layout = json.loads(stream.read(header_bytes))["latents"]
        if layout["dtype"] != "F16" or len(layout["shape"]) != 2:
            raise ValueError("its latents are not rows of float16")
        offset_bytes = _HEADER_LENGTH_BYTES + header_bytes + layout["data_offsets"][0]
        return map_latents(stream, tuple(layout["shape"]), offset_bytes)


def _check_shapes(table: Table) -> None:
    rows = len(table.latents)
    counts = [entry.rows for entry in table.entries]
    if sum(counts) != rows or min(counts, default=-1) < 0:
        raise ValueError(f"its demonstrations do not add up to its {rows} rows")
    for name, (kind, shape) in SMALL_COLUMNS.items():
        column = getattr(table, name)
        if column.dtype != kind or column.shape != (rows, *shape):
            raise ValueError(f"its {name} are {column.dtype} {column.shape}")
    if not np.isfinite(table.camera).all():
        raise ValueError("its camera moves hold NaN or infinity")
