"""Keeps finished episodes as JSON lines, so that a later run need not play them again."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from benchmarks.episode import Episode

FORMAT_VERSION = 1

_EPISODE = pydantic.TypeAdapter(Episode)


def identity_of(*settings: Any) -> str:
    """Return a short name that changes whenever any of these does."""
    text = json.dumps(settings, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Journal:
    """Episodes, each under its trial's identity. It keeps nothing without a file."""

    def __init__(self, file: str | Path | None) -> None:
        self._file = None if file is None else Path(file).expanduser()

    def read(self) -> Iterator[tuple[str, Episode]]:
        """Yield the judged episodes, holding one at a time."""
        if self._file and self._file.exists():
            with self._file.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    entry = line.strip() and _parse(line, f"{self._file}, line {number}")
                    if entry and entry[1].success is not None:
                        yield entry

    def add(self, identity: str | None, episode: Episode) -> None:
        """Append a whole line. If the disk has no room for it, the file stays as it was."""
        if self._file is None:
            return
        clip = base64.b64encode(episode.clip).decode() if episode.clip else None
        entry = {"format_version": FORMAT_VERSION, "identity": identity, **vars(episode)}
        line = json.dumps(entry | {"clip": clip}).encode() + b"\n"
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


def _parse(line: bytes, place: str) -> tuple[str, Episode] | None:
    try:
        entry = json.loads(line)
        if (version := entry["format_version"]) == FORMAT_VERSION:
            episode = _EPISODE.validate_python(entry)
            if episode.clip:
                episode = replace(episode, clip=base64.b64decode(episode.clip))
            return str(entry["identity"]), episode
    except (ValueError, KeyError, TypeError, RecursionError):
        warnings.warn(f"{place} is damaged, so its episode is played again.", stacklevel=1)
        return None
    raise ValueError(
        f"{place} has format version {version!r}; this crossview reads {FORMAT_VERSION}."
    )
