"""The index folder: a file for each demonstration that has been encoded.

A file is named after all that its latents depend on, and appears only when whole. So a killed run
resumes, a moved folder costs nothing, a changed recording is encoded again, and the latents of two
encoders never meet.
"""

from __future__ import annotations

import contextlib
import hashlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock
import platformdirs

from envwrappers.demos import Demo, DemoWarning
from envwrappers.progress import track
from policies.checkpoints import CheckpointError, sha256_of
from policies.encoders import Encoder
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

    def parts(self, demos: Sequence[Demo]) -> Iterator[Table]:
        """Yield a table for each demonstration that has something to copy."""
        frames = 0
        for demo in track(demos, "Indexing demonstrations"):
            if self._settings.max_frames is not None and frames >= self._settings.max_frames:
                return
            part = self._part(demo)
            for problem in part.entries[0].problems:
                warnings.warn(str(demo.video.parent / problem), DemoWarning, stacklevel=1)
            if part.buttons.any() or part.camera.any():
                frames += len(part)
                yield part
            else:
                message = f"{demo.actions_file}: it has no action to copy, and is left out."
                warnings.warn(message, DemoWarning, stacklevel=1)

    def join(self, parts: Iterable[Table]) -> Table:
        self._folder.mkdir(parents=True, exist_ok=True)
        return join(parts, self._encoder.size, self._folder)

    def _part(self, demo: Demo) -> Table:
        file = self._folder / f"{demo.fingerprint}.safetensors"
        if (part := self._stored(file)) is None:
            # A repair may leave the fingerprint alone, so a damaged one is known by all its bytes.
            if_damaged = file.with_stem(f"{file.stem}-{_whole_digest(demo)}")
            # Workers that start together take turns, and only the first encodes.
            with filelock.FileLock(file.with_suffix(".lock")):
                if (part := self._stored(file, if_damaged)) is None:
                    part = encode_demo(demo, self._encoder, self._settings, self._folder)
                    if len(part):  # What made it unreadable, such as a permission, may pass.
                        place = if_damaged if part.entries[0].problems else file
                        write_table(part, place, self._encoder.identity)
        return part.naming(demo)

    def _stored(self, *files: Path) -> Table | None:
        for file in files:
            with contextlib.suppress(CheckpointError):  # A damaged file is encoded again.
                return read_table(file, self._encoder.identity)
        return None


def _whole_digest(demo: Demo) -> str:
    try:
        return "".join(sha256_of(file)[:16] for file in (demo.video, demo.actions_file))
    except OSError:
        return "unreadable"  # Encoding it will say why.
