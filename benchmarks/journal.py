"""Keeps finished episodes as JSON lines, so that a later run need not play them again."""

from __future__ import annotations

import base64
import hashlib
import json
import warnings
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
    """Judged episodes by their trial's identity, task and seed. It keeps nothing without a file."""

    def __init__(self, file: str | Path | None) -> None:
        self._file = None if file is None else Path(file).expanduser()
        self._episodes: dict[tuple[str, str, int], Episode] = {}
        self._last_line_is_torn = False
        if self._file and self._file.exists():
            with self._file.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    self._last_line_is_torn = not line.endswith(b"\n")
                    if line.strip():
                        self._read(line, f"{self._file}, line {number}")

    def find(self, identity: str | None, task: str, seed: int) -> Episode | None:
        return None if identity is None else self._episodes.get((identity, task, seed))

    def add(self, identity: str | None, episode: Episode) -> None:
        if self._file is None:
            return
        clip = base64.b64encode(episode.clip).decode() if episode.clip else None
        entry = {"format_version": FORMAT_VERSION, "identity": identity, **vars(episode)}
        with self._file.open("a", encoding="utf-8") as lines:
            lines.write("\n" * self._last_line_is_torn + json.dumps(entry | {"clip": clip}) + "\n")
        self._last_line_is_torn = False

    def _read(self, line: bytes, place: str) -> None:
        try:
            entry = json.loads(line)
            if (version := entry["format_version"]) == FORMAT_VERSION:
                episode = _EPISODE.validate_python(entry)
                if episode.clip:
                    episode = replace(episode, clip=base64.b64decode(episode.clip))
                if episode.success is not None:
                    self._episodes[entry["identity"], episode.task, episode.seed] = episode
        except (ValueError, KeyError, TypeError):
            warnings.warn(f"{place} is damaged, so its episode is played again.", stacklevel=1)
            return
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{place} has format version {version!r}; this crossview reads {FORMAT_VERSION}."
            )
