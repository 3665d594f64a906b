"""The index folder: a file for each demonstration that has been encoded.

A file is named after all that its latents depend on, and appears only when whole. So a killed run
resumes, a moved folder costs nothing, a changed recording is encoded again, and the latents of two
encoders never meet.
"""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import platformdirs

from envwrappers.demos import Demo, DemoWarning
from envwrappers.runtime.files import locked
from envwrappers.runtime.identity import code_digest, identity_of
from envwrappers.runtime.workers import Pinned, Work
from envwrappers.workers import Workers
from policies.checkpoints import CheckpointError
from policies.encoders import Encoder, load_encoder
from policies.encoders.base import FrozenEncoder
from policies.sbc import pruning
from policies.sbc.copies import without_copies
from policies.sbc.encoding import encode_demo
from policies.sbc.settings import SBCSettings
from policies.sbc.table import Table, join
from policies.sbc.table_file import FORMAT_VERSION, read_table, write_table

#: The code between a recording's bytes and its rows.
_ENCODING_MODULES = (
    *("envwrappers.demos", "envwrappers.actions", "envwrappers.codec", "policies.frames"),
    *("policies.encoders", "policies.vpt", "policies.blocks", "policies.sbc.encoding"),
)


def default_index_folder() -> Path:
    """Return a folder of the user's, since the demonstrations' own may be read-only."""
    return platformdirs.user_cache_path("crossview") / "sbc"


@dataclass(frozen=True)
class Gathered:
    """A table, and the names of the demonstrations that it leaves out as copies of its own."""

    table: Table
    copies: list[str]


class Store:
    """One encoder's part of an index folder."""

    def __init__(self, folder: str | Path | None, encoder: Encoder, settings: SBCSettings) -> None:
        self._root = (
            default_index_folder() if folder is None else Path(folder).expanduser().absolute()
        )
        self._encoder = encoder
        self._settings = settings

    def gather(
        self,
        demos: Sequence[Demo],
        limit: int | None = None,
        workers: int | Workers = 1,
        after: Sequence[Table] = (),
    ) -> Gathered:
        """Return the rows of the first ``limit`` demonstrations, among which no copy counts.

        Args:
            after: demonstrations that are encoded already, and come first.
        """
        max_bytes, used = pruning.limit_bytes(), set[Path]()
        waiting, copies = deque(demos), list[str]()
        table = self.join(after)
        most_rows = len(table) + (self._settings.max_frames or math.inf)
        with Workers.of(workers) as started:
            while waiting and len(table) < most_rows:
                room = (limit or len(demos)) + len(copies) - (len(demos) - len(waiting))
                if room <= 0:
                    break
                new = self._take(waiting, room, most_rows - len(table), started, used)
                table = self.join(chain(table.parts(), new))
                parts = list(table.parts())
                if len(kept := dict.fromkeys(without_copies(parts))) < len(parts):
                    copies += [part.entries[0].demo.name for part in parts if part not in kept]
                    table = self.join(kept)
        pruning.prune(self._root, max_bytes, used)
        return Gathered(table, copies)

    def join(self, parts: Iterable[Table]) -> Table:
        self._folder.mkdir(parents=True, exist_ok=True)
        return join(parts, self._encoder.size, self._folder)

    @functools.cached_property
    def _folder(self) -> Path:
        choices = self._settings.skip_null_actions, self._settings.whole_degrees
        recipe = identity_of(self._encoder.identity, choices, code_digest(*_ENCODING_MODULES))
        return self._root / f"v{FORMAT_VERSION}-{recipe}"

    def _take(
        self, waiting: deque[Demo], count: int, rows: float, workers: Workers, used: set[Path]
    ) -> Iterator[Table]:
        """Take up to so many, or until they give so many rows. Yield those with any action."""
        work = _Encoding(self._folder, self._encoder, self._settings)
        results = workers.run(
            "Indexing demonstrations",
            work,
            list(islice(waiting, count)),
            in_order=True,
            reads=[waiting[0].video],
            writes=self._folder,
        )
        with contextlib.closing(results):
            for demo, kept in results:
                waiting.popleft()
                if isinstance(kept, Path):
                    used.add(kept)
                    pruning.note_use(kept)
                    try:
                        kept = read_table(kept, self._encoder.identity)
                    except CheckpointError:  # Another command has pruned it meanwhile.
                        kept = encode_demo(demo, self._encoder, self._settings, self._folder)
                if _is_usable(part := kept.naming(demo)):
                    yield part
                    if (rows := rows - len(part)) <= 0:
                        return


class _Encoding(Work[Demo, Path | Table]):
    """Gives the file of a demonstration's table, or the table itself if it is not worth keeping."""

    def __init__(self, folder: Path, encoder: Encoder, settings: SBCSettings) -> None:
        self._folder, self._settings, self._identity = folder, settings, encoder.identity
        self._encoder = Pinned(encoder.source, _way_to_load(encoder), "identity", encoder)

    def do(self, job: Demo) -> Path | Table:
        file = self._file_of(job)
        if self._is_whole(file):
            return file
        # Commands that start together take turns, and only the first encodes.
        with locked(lock_file := file.with_suffix(".lock")):
            try:
                return file if self._is_whole(file) else self._encode(job, file)
            finally:
                lock_file.unlink(missing_ok=True)

    def _encode(self, demo: Demo, file: Path) -> Path | Table:
        part = encode_demo(demo, self._encoder.get(), self._settings, self._folder)
        # What made it unreadable, such as a permission, may pass. Or it is still being written.
        if not len(part) or self._file_of(demo) != file:
            return part
        write_table(part, file, self._identity)
        return file

    def _file_of(self, demo: Demo) -> Path:
        """The metadata counts, since its checksums decide which steps are taken as damaged."""
        return self._folder / f"{identity_of(demo.fingerprint, demo.metadata)}.safetensors"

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
