"""Keeps finished episodes as JSON lines, so that a later run need not play them again."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pydantic

from benchmarks.core.episode import Episode
from benchmarks.core.system import package_versions
from envwrappers.runtime.identity import code_digest, identity_of

FORMAT_VERSION = 1

_EPISODE = pydantic.TypeAdapter(Episode)


class _Entry(NamedTuple):
    code: str | None
    identity: str
    episode: Episode


def running_code() -> str:
    """Return a name that changes with our code, and with the packages that play an episode."""
    return identity_of(code_digest("envwrappers", "policies", "benchmarks"), package_versions())


class Journal:
    """Episodes, each under its trial's identity and the code's. It keeps nothing without a file."""

    def __init__(self, file: str | Path | None) -> None:
        self._file = None if file is None else Path(file).expanduser()
        self._code = self._file and running_code()

    def read(self) -> Iterator[tuple[str, Episode]]:
        """Yield every episode that was played to its end, holding one at a time."""
        return ((identity, episode) for _, identity, episode in self._entries())

    def reusable(self) -> Iterator[tuple[str, Episode]]:
        """Yield those of them that this same code played."""
        for code, identity, episode in self._entries():
            if code == self._code:
                yield identity, episode

    def _entries(self) -> Iterator[_Entry]:
        if self._file and self._file.exists():
            with self._file.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    entry = line.strip() and _parse(line, f"{self._file}, line {number}")
                    if entry and not entry.episode.is_lost:
                        yield entry

    def add(self, identity: str | None, episode: Episode) -> None:
        """Append a whole line. If the disk has no room for it, the file stays as it was."""
        if self._file is None:
            return
        clip = base64.b64encode(episode.clip).decode() if episode.clip else None
        entry = {"format_version": FORMAT_VERSION, "code": self._code, "identity": identity}
        line = json.dumps(entry | vars(episode) | {"clip": clip}).encode() + b"\n"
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


def _parse(line: bytes, place: str) -> _Entry | None:
    try:
        entry = json.loads(line)
        if (version := entry["format_version"]) == FORMAT_VERSION:
            episode = _EPISODE.validate_python(entry)
            if episode.clip:
                episode = replace(episode, clip=base64.b64decode(episode.clip))
            return _Entry(entry.get("code"), str(entry["identity"]), episode)
    except (ValueError, KeyError, TypeError, RecursionError):
        warnings.warn(f"{place} is damaged, so its episode is played again.", stacklevel=1)
        return None
    raise ValueError(
        f"{place} has format version {version!r}; this crossview reads {FORMAT_VERSION}."
    )
