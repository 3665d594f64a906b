"""The index folder: a file for each demonstration that has been encoded.

A file is named after all that its latents depend on, and appears only when whole. So a killed run
resumes, a moved folder costs nothing, a changed recording is encoded again, and the latents of two
encoders never meet.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import filelock
import platformdirs

from envwrappers.demos import Demo, DemoWarning
from envwrappers.workers import Pinned, Work, Workers
from policies.checkpoints import CheckpointError, sha256_of
from policies.encoders import Encoder, load_encoder
from policies.encoders.frozen import FrozenEncoder
from policies.sbc.encoding import encode_demo
from policies.sbc.settings import SBCSettings
from policies.sbc.table import Table, join
from policies.sbc.table_file import FORMAT_VERSION, read_table, write_table


def default_index_folder() -> Path:
    """Return a folder of the user's, since the demonstrations' own may be read-only."""
    return platformdirs.user_cache_path("crossview") / "sbc"


class Store:
    """One encoder's part of an index folder."""

    def __init__(self, folder: str | Path | None, encoder: Encoder, settings: SBCSettings) -> None:
        recipe = (encoder.identity, settings.skip_null_actions, settings.whole_degrees)
        digest = hashlib.sha256(repr(recipe).encode()).hexdigest()
        root = default_index_folder() if folder is None else Path(folder).expanduser().absolute()
        self._folder = root / f"v{FORMAT_VERSION}-{digest[:24]}"
        self._encoder = encoder
        self._settings = settings

    def parts(self, demos: Sequence[Demo], workers: int | Workers = 1) -> Iterator[Table]:
        """Yield a table for each demonstration that has something to copy."""
        self._folder.mkdir(parents=True, exist_ok=True)
        work = _Encoding(self._folder, self._encoder, self._settings)
        frames_left = math.inf if self._settings.max_frames is None else self._settings.max_frames
        with Workers.of(workers) as started:
            results = started.run(
                "Indexing demonstrations",
                work,
                demos,
                in_order=True,
                reads=[demo.video for demo in demos[:1]],
                writes=self._folder,
            )
            with contextlib.closing(results):
                for demo, kept in results:
                    if isinstance(kept, Path):
                        kept = read_table(kept, self._encoder.identity)
                    if _is_usable(part := kept.naming(demo)):
                        yield part
                        if (frames_left := frames_left - len(part)) <= 0:
                            return

    def join(self, parts: Iterable[Table]) -> Table:
        self._folder.mkdir(parents=True, exist_ok=True)
        return join(parts, self._encoder.size, self._folder)


class _Encoding(Work[Demo, Path | Table]):
    """Gives the file of a demonstration's table, or the table itself if it is not worth keeping."""

    def __init__(self, folder: Path, encoder: Encoder, settings: SBCSettings) -> None:
        self._folder, self._settings, self._identity = folder, settings, encoder.identity
        self._encoder = Pinned(encoder.source, _way_to_load(encoder), "identity", encoder)

    def do(self, job: Demo) -> Path | Table:
        file = self._folder / f"{job.fingerprint}.safetensors"
        if self._is_whole(file):
            return file
        # Commands that start together take turns, and only the first encodes.
        with filelock.FileLock(file.with_suffix(".lock")):
            return file if self._is_whole(file) else self._encode(job, file)

    def _encode(self, demo: Demo, file: Path) -> Path | Table:
        # A repair may leave the fingerprint alone, so a damaged one is known by all its bytes.
        damaged = file.with_suffix(".damaged")
        if damaged.exists() and self._is_whole(known := damaged / _name_by_all_bytes(demo)):
            return known
        part = encode_demo(demo, self._encoder.get(), self._settings, self._folder)
        if not len(part):  # What made it unreadable, such as a permission, may pass.
            return part
        if part.entries[0].problems:
            damaged.mkdir(exist_ok=True)
            file = damaged / _name_by_all_bytes(demo)
        write_table(part, file, self._identity)
        return file

    def _is_whole(self, file: Path) -> bool:
        try:
            read_table(file, self._identity)
        except CheckpointError:
            return False
        return True


def _way_to_load(encoder: Encoder) -> Callable[[], Encoder]:
    if not (encoder.source and isinstance(encoder, FrozenEncoder)):
        return lambda: encoder
    return functools.partial(load_encoder, encoder.source, encoder.device, encoder.precision)


def _is_usable(part: Table) -> bool:
    """Warn of its damage too."""
    (entry,) = part.entries
    for problem in entry.problems:
        warnings.warn(str(entry.demo.video.parent / problem), DemoWarning, stacklevel=1)
    if not (has_action := bool(part.buttons.any() or part.camera.any())):
        message = f"{entry.demo.actions_file}: it has no action to copy, and is left out."
        warnings.warn(message, DemoWarning, stacklevel=1)
    return has_action


def _name_by_all_bytes(demo: Demo) -> str:
    try:
        digest = "".join(sha256_of(file)[:16] for file in (demo.video, demo.actions_file))
    except OSError:
        digest = "unreadable"  # Encoding it will say why.
    return f"{digest}.safetensors"
