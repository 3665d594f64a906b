"""Keeps a benchmark's finished work as JSON lines, so that a later run need not do it again.

Work is done when the journal has a record of the same identity, from this same code.
"""

from __future__ import annotations

import contextlib
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import pydantic

from benchmarks.core.results import FORMAT_VERSION, encode, package_versions
from envwrappers.runtime.identity import code_digest, identity_of

JOURNAL_FILE = "episodes.jsonl"

Record = TypeVar("Record")


def journal_in(out: Path | None) -> Path | None:
    """Return the journal of a benchmark's folder. A run without a folder keeps none."""
    return out and out / JOURNAL_FILE


def running_code() -> str:
    """Return a name that changes with our code, and with the packages that play an episode."""
    return identity_of(code_digest("envwrappers", "policies", "benchmarks"), package_versions())


class Journal(Generic[Record]):
    """Records, each under its work's identity and the code's. It keeps nothing without a file.

    Args:
        kind: the records' dataclass.
    """

    def __init__(self, file: str | Path | None, kind: type[Record]) -> None:
        self._file = None if file is None else Path(file).expanduser()
        self._code = self._file and running_code()
        self._kind = pydantic.TypeAdapter(kind)

    def read(self) -> Iterator[tuple[str, Record]]:
        """Yield every record with its identity, holding one at a time."""
        return ((identity, record) for _, identity, record in self._entries())

    def reusable(self) -> Iterator[tuple[str, Record]]:
        """Yield those of them that this same code made."""
        for code, identity, record in self._entries():
            if code == self._code:
                yield identity, record

    def add(self, identity: str | None, record: Record) -> None:
        """Append a whole line. If the disk has no room for it, the file stays as it was."""
        if self._file is None:
            return
        line = encode({"code": self._code, "identity": identity, **vars(record)}) + b"\n"
        size = self._file.stat().st_size if self._file.exists() else 0
        try:
            with self._file.open("ab+") as lines:
                lines.seek(max(size - 1, 0))
                is_torn = lines.read(1) not in (b"", b"\n")  # By a kill.
                lines.write(b"\n" * is_torn + line)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.truncate(self._file, size)
            raise OSError(error.errno, error.strerror, str(self._file)) from error

    def _entries(self) -> Iterator[tuple[str | None, str, Record]]:
        if self._file and self._file.exists():
            with self._file.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    if line.strip() and (entry := self._parse(line, number)):
                        yield entry

    def _parse(self, line: bytes, number: int) -> tuple[str | None, str, Record] | None:
        place = f"{self._file}, line {number}"
        try:
            entry = json.loads(line)
            if (version := entry["format_version"]) == FORMAT_VERSION:
                return entry.get("code"), str(entry["identity"]), self._kind.validate_python(entry)
        except (ValueError, KeyError, TypeError, RecursionError):
            warnings.warn(f"{place} is damaged, so its episode is played again.", stacklevel=1)
            return None
        raise ValueError(
            f"{place} has format version {version!r}; this crossview reads {FORMAT_VERSION}."
        )
