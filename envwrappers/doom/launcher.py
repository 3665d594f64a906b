"""A script that ViZDoom starts in place of its engine.

ViZDoom has no setting for where the engine works and writes, and it splits arguments at spaces.
A script can do both, and leaves the working folder of this process, and its threads, alone.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import vizdoom as vzd

_OVERRIDE_FILE = Path("_vizdoom.cfg")


def engine_command(game: vzd.DoomGame, folder: Path, arguments: Sequence[str]) -> str:
    """Return shell code that runs a game's engine in a folder, with these further arguments."""
    engine = Path(game.get_vizdoom_path() or vzd.exe_path).absolute()
    return (
        f"cd {shlex.quote(str(folder))} && "
        f'exec {shlex.quote(str(engine))} "$@" {shlex.join(arguments)}'
    )


@contextlib.contextmanager
def launching(game: vzd.DoomGame, command: str, folder: Path) -> Iterator[None]:
    """Within the block, ``game.init()`` runs this shell code in place of the engine."""
    if _OVERRIDE_FILE.is_file():
        raise ValueError(
            f"ViZDoom would read {_OVERRIDE_FILE.absolute()} over every other setting. "
            "Rename it, and give it as the scenario if you mean to play it."
        )
    engine, arguments = game.get_vizdoom_path(), game.get_game_args()
    with _executable(os.fsencode(f"#!/bin/sh\n{command}\n"), folder) as script:
        game.set_vizdoom_path(str(script))
        game.clear_game_args()
        try:
            yield
        finally:
            game.set_vizdoom_path(engine)
            game.set_game_args(arguments)


@contextlib.contextmanager
def _executable(content: bytes, folder: Path) -> Iterator[Path]:
    # A file in memory runs where the temporary folder is mounted noexec, and is never "busy"
    # because another thread forked while it was being written.
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("launch"), "wb", buffering=0) as memory:
            memory.write(content)
            script = Path(f"/proc/{os.getpid()}/fd/{memory.fileno()}")
            if os.access(script, os.X_OK):
                yield script
                return
    script = folder / "launch"
    script.write_bytes(content)
    script.chmod(0o700)
    yield script
