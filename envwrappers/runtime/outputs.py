"""Says who owns an output, so that no command destroys or doubles another's.

A command that picks the name takes one that nobody has: ``new_folder`` or ``new_file``. One that
is given a folder works there alone, by ``owning`` it, and keeps what it outdates: ``set_aside``.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from envwrappers.runtime.files import locked, partial_of

LOCK_FILE = ".crossview.lock"

_owned: set[tuple[int, int, Path]] = set()


def numbered(wanted: Path, suffix: str = "") -> Iterator[Path]:
    """Yield the name, and then endless others like it.

    >>> [str(name) for name in itertools.islice(numbered(Path("play.mp4"), ".mp4"), 3)]
    ['play.mp4', 'play-2.mp4', 'play-3.mp4']
    """
    yield wanted
    for number in itertools.count(2):
        yield wanted.with_name(f"{wanted.name.removesuffix(suffix)}-{number}{suffix}")


def new_folder(wanted: Path) -> Path:
    """Make and return a folder that did not exist: ``wanted``, or that with a number."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    names = numbered(wanted)
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := next(names)).mkdir()
            return folder


@contextlib.contextmanager
def new_file(wanted: Path, side_suffixes: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a name that no other writer has, be it finished, under way or killed.

    The name is held by its ``partial_of``, which the block may write and move into place.

    Args:
        side_suffixes: those of the files that go beside it, whose names must be free too.
    """
    new_folders = [folder for folder in wanted.parents if not folder.exists()]
    wanted.parent.mkdir(parents=True, exist_ok=True)
    suffixes = (wanted.suffix, *side_suffixes)
    for file in numbered(wanted, wanted.suffix):
        try:
            partial_of(file).touch(exist_ok=False)
        except FileExistsError:
            continue
        # Looking only now leaves no moment in which another writer could finish unseen.
        if not any(os.path.lexists(file.with_suffix(suffix)) for suffix in suffixes):
            break
        partial_of(file).unlink(missing_ok=True)
    try:
        yield file
    finally:
        partial_of(file).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # They go only if nothing was saved in them.
            for folder in new_folders:
                folder.rmdir()


@contextlib.contextmanager
def owning(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Make the folder, and keep other processes and threads from owning it during the block.

    The owner may ask again. Its death frees the folder.

    Args:
        wait: take turns with another owner, in place of raising ``ValueError``.
    """
    folder.mkdir(parents=True, exist_ok=True)
    claim = os.getpid(), threading.get_ident(), folder.resolve()
    with contextlib.ExitStack() as held:
        if claim not in _owned:
            lock_file = folder.resolve() / LOCK_FILE
            try:
                held.enter_context(locked(lock_file, wait=wait))
            except BlockingIOError:
                raise ValueError(f"Another command is running in {folder}.") from None
            held.callback(lock_file.unlink, missing_ok=True)
            held.callback(_owned.discard, claim)
            _owned.add(claim)
        yield


def set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Move what the folder has of these into a new one under ``earlier/``, and return that."""
    earlier = [folder / name for name in names if (folder / name).exists()]
    if not earlier:
        return None
    written = datetime.fromtimestamp(earlier[0].stat().st_mtime)
    shelf = new_folder(folder / "earlier" / written.strftime("%Y%m%d-%H%M%S.%f"))
    for path in earlier:
        path.rename(shelf / path.name)
    return shelf
