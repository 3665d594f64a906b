"""The hidden folder in which a recording is written, and its move into sight."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from envwrappers.demos.checksums import Checksums
from envwrappers.demos.demo import ANNOTATIONS_SUFFIX, METADATA_SUFFIX, Demo
from envwrappers.runtime.files import locked, write_atomically

_PREFIX = ".crossview-draft-"
_HELD = ".crossview-recording-"
_CLAIM = "named-"
_SECONDS_TO_TAKE_A_LOCK = 600


def episode_name(description: Mapping[str, Any], seed: int | None) -> str:
    """Return what an episode is called, unless that name is taken.

    >>> episode_name({"task": "any", "engine_options": {"scenario": "a/b.wad", "map": "E1M3"}}, 7)
    'b-E1M3-any-0000007'
    """
    options = description.get("engine_options") or {}
    level = Path(str(options.get("scenario") or "")).stem, options.get("map")
    stem = _safe("-".join(map(str, filter(None, (*level, description["task"] or "episode")))))
    return stem if seed is None else f"{stem}-{seed:07d}"


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[-60:]  # VPT's loader cuts a name at its first dot.


@contextlib.contextmanager
def holding_name(folder: Path, name: str, wait: bool = True) -> Iterator[None]:
    """Make any other recorder of this episode wait. Without ``wait``: ``BlockingIOError``."""
    with locked(lock_file := folder / f"{_HELD}{name}", wait):
        try:
            yield
        finally:
            lock_file.unlink()


def free_dead_names(folder: Path) -> None:
    for lock_file in folder.glob(f"{_HELD}*"):
        name = lock_file.name.removeprefix(_HELD)
        with contextlib.suppress(OSError), holding_name(folder, name, wait=False):
            pass


class Draft:
    """Whoever holds its lock may write in it. Its files have no suffix, so no search finds them.

    Attributes:
        metadata: written last, so it shows that the other parts are whole.
        opening: the metadata at the start. It marks a draft that is worth rescuing.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata, self.opening = path / "metadata", path / "opening"
        self.annotations = path / "annotations"
        self.actions, self.video = path / "actions", path / "video"
        self._lock = FileLock(path / "lock", thread_local=False)

    @classmethod
    def begin(cls, folder: Path) -> Draft:
        draft = cls(folder / f"{_PREFIX}{uuid.uuid4().hex}")
        draft.path.mkdir(parents=True)
        draft._lock.acquire()
        return draft

    @classmethod
    def dead_in(cls, folder: Path) -> Iterator[Draft]:
        """Yield the drafts that nobody holds, each one locked until the next."""
        for draft in map(cls, folder.glob(f"{_PREFIX}*")):
            try:
                is_new = time.time() - draft.path.stat().st_mtime < _SECONDS_TO_TAKE_A_LOCK
                if is_new and not (draft.actions.exists() or draft._claims()):
                    continue  # Its maker may be about to lock it.
                draft._lock.acquire(blocking=False)
            except OSError:  # It is alive, gone or someone else's.
                continue
            try:
                yield draft
            finally:
                draft.leave()

    def seal(self, metadata: dict[str, Any]) -> None:
        """Declare the video, the actions and the annotations whole."""
        for part in (self.annotations, self.actions, self.video):
            with part.open("rb+") as file:  # Or a power cut could leave names on empty files.
                os.fsync(file.fileno())
        metadata = metadata | {"checksums": Checksums.of(self.video, self.actions).model_dump()}
        write_atomically(self.metadata, json.dumps(metadata, indent=2).encode() + b"\n")

    def publish(self, name: str | None = None) -> Demo:
        """Move a sealed draft's files out under a free name, by default its task and seed."""
        metadata = json.loads(self.metadata.read_bytes())
        name = self._claim(_safe(name) if name else episode_name(metadata, metadata["seed"]))
        places = self._places(name)
        for part, place in places.items():
            part.replace(place)
        return Demo(name, places[self.video], places[self.actions], metadata)

    def take_back(self) -> None:
        """Undo a move that was cut off. One that got as far as the video stands."""
        for claim in self._claims():
            if not self.video.exists():
                self.opening.unlink(missing_ok=True)
            else:
                for part, place in reversed(self._places(claim.name.removeprefix(_CLAIM)).items()):
                    with contextlib.suppress(FileNotFoundError):
                        if not part.exists():
                            place.replace(part)
                        elif not place.stat().st_size:
                            place.unlink()
            claim.unlink()

    def leave(self) -> None:
        """Unlock it, for ``dead_in`` to find."""
        self._lock.release()

    def delete(self) -> None:
        with contextlib.suppress(OSError):
            self.take_back()
            self.opening.unlink(missing_ok=True)
        self.leave()
        shutil.rmtree(self.path, ignore_errors=True)

    def _places(self, name: str) -> dict[Path, Path]:
        """Return where each part goes, in an order that shows no pair without its side files."""
        parts = (self.metadata, self.annotations, self.actions, self.video)
        suffixes = (METADATA_SUFFIX, ANNOTATIONS_SUFFIX, ".jsonl", ".mp4")
        places = (self.path.with_name(name + suffix) for suffix in suffixes)
        return dict(zip(parts, places, strict=True))

    def _claim(self, wanted: str) -> str:
        for number in itertools.count(1):
            name = wanted if number == 1 else f"{wanted}-{number}"
            if not any(map(Path.exists, self._places(name).values())):
                with contextlib.suppress(FileExistsError):  # Another recorder was quicker.
                    self._places(name)[self.metadata].touch(exist_ok=False)
                    break
        (self.path / f"{_CLAIM}{name}").touch()
        return name

    def _claims(self) -> list[Path]:
        return list(self.path.glob(f"{_CLAIM}*"))
