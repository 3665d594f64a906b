"""What a saved policy carries, so that it can be moved alone: its recordings and its encoder.

They are hard links where the disk allows, which take no room. Their folders are hidden, so that
a search for recordings or checkpoints does not find each one twice.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from envwrappers.demos import Demo
from envwrappers.runtime.files import replacing
from envwrappers.runtime.identity import identity_of
from policies import checkpoints
from policies.encoders import Encoder
from policies.encoders.base import FrozenEncoder
from policies.sbc.table import Entry
from policies.vpt import released

RECORDINGS_FOLDER = ".recordings"
ENCODER_FOLDER = ".encoder"
#: From another disk, no more recordings than this are copied. BASALT's tasks have 150 GB each.
MAX_COPIED_BYTES = 2 * 10**9


def pack_recordings(folder: Path, entries: Iterable[Entry]) -> set[Path]:
    """Bring in the recordings that are still as they were indexed, and return their folders."""
    subfolders, room_bytes, left_behind = set(), MAX_COPIED_BYTES, 0
    for entry in entries:
        demo, subfolder = entry.readable, _subfolder_of(entry, folder)
        subfolders.add(subfolder)
        if (subfolder / demo.video.name).exists() or not entry.is_of(demo):
            continue
        subfolder.mkdir(parents=True, exist_ok=True)
        files = [file for file in demo.files if file.is_file()]  # The video comes last.
        if not all(_link(file, subfolder) for file in files):
            if (room_bytes := room_bytes - sum(file.stat().st_size for file in files)) < 0:
                left_behind += 1
                shutil.rmtree(subfolder)
                continue
            for file in files:
                _bring(file, subfolder)
    if left_behind:
        print(
            f"{left_behind:,} of the recordings are too much to copy into {folder}. The policy "
            "plays without them, and finds their videos while they stay where they are.",
            file=sys.stderr,
        )
    return subfolders


def pack_encoder(folder: Path, encoder: Encoder) -> str:
    """Return a preset's name or a hub id as it is. Bring in other files, and say where they are."""
    source = Path(encoder.source)
    if not (isinstance(encoder, FrozenEncoder) and source.is_absolute() and source.exists()):
        return encoder.source
    subfolder, source = Path(ENCODER_FOLDER, encoder.identity[:16]), checkpoints.locate(source)
    if (source / checkpoints.CONFIG_FILE).is_file():
        files, named = (
            [*source.glob("model*.safetensors*"), source / checkpoints.CONFIG_FILE],
            subfolder,
        )
    else:
        files = [released.weights_file_of(source)]
        named = subfolder / files[0].name
    (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for file in files:
        _bring(file, folder / subfolder)
    return named.as_posix()


def drop_unused(folder: Path, subfolders: Collection[Path], encoder: str) -> None:
    """Remove what an earlier policy in the folder carried."""
    for part in (folder / RECORDINGS_FOLDER, folder / ENCODER_FOLDER):
        for subfolder in part.glob("*"):
            if subfolder not in subfolders and not (folder / encoder).is_relative_to(subfolder):
                shutil.rmtree(subfolder, ignore_errors=True)
        with contextlib.suppress(OSError):
            part.rmdir()


def as_saved(entry: Entry, folder: Path) -> Entry:
    """Name the recording from the policy's folder, so that the two can move together."""
    files = (Path(os.path.relpath(x, folder)) for x in (entry.demo.video, entry.demo.actions_file))
    return replace(entry, demo=_at(entry.demo, *files), carried=None)


def as_loaded(entry: Entry, folder: Path) -> Entry:
    """Find the recording where it was, or else among those that the policy carries."""
    files = [
        Path(os.path.normpath(folder / x)) for x in (entry.demo.video, entry.demo.actions_file)
    ]
    demo = _at(entry.demo, *files)
    carried = _at(demo, *(_subfolder_of(entry, folder) / file.name for file in files))
    is_needed = False
    with contextlib.suppress(OSError):  # Another person's path may be closed to us.
        is_needed = carried.video.is_file()
        is_needed = is_needed and not demo.video.samefile(carried.video)
    return replace(entry, demo=demo, carried=carried if is_needed else None)


def _at(demo: Demo, video: Path, actions_file: Path) -> Demo:
    return replace(demo, video=video, actions_file=actions_file)


def _subfolder_of(entry: Entry, folder: Path) -> Path:
    return folder / RECORDINGS_FOLDER / identity_of(entry.fingerprint, entry.demo.video.name)


def _link(file: Path, subfolder: Path) -> bool:
    with contextlib.suppress(OSError):
        os.link(file.resolve(), subfolder / file.name)
    return (subfolder / file.name).exists()


def _bring(file: Path, subfolder: Path) -> None:
    if not _link(file, subfolder):
        with file.open("rb") as source, replacing(subfolder / file.name) as copy:
            shutil.copyfileobj(source, copy)
