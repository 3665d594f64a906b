"""A script that ViZDoom starts in place of its engine.

ViZDoom has no setting for where the engine works and writes, and it splits arguments at spaces.
A script can do both, and leaves the working folder of this process, and its threads, alone.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

import vizdoom as vzd

from envwrappers.doom.arguments import arguments_of
from envwrappers.runtime.reaper import Workspace

_OVERRIDE_FILE = Path("_vizdoom.cfg")
_ARGUMENTS_FILE = "arguments"


def engine_command(game: vzd.DoomGame, workspace: Workspace) -> str:
    """Return shell code that runs a game's engine in a workspace, with the game's arguments."""
    engine = Path(game.get_vizdoom_path() or vzd.exe_path).absolute()
    mark = shlex.join(f"{name}={value}" for name, value in workspace.mark.items())
    words = [word for argument in arguments_of(game) for word in argument]
    arguments = shlex.join(["+logfile", workspace.log_file.name, *words])
    return (
        f"export {mark} && cd {shlex.quote(str(workspace.folder))} && "
        f'exec {shlex.quote(str(engine))} "$@" {arguments}'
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
    noting = f'printf "%s\\n" "$@" > {shlex.quote(str(folder / _ARGUMENTS_FILE))}'
    with _executable(os.fsencode(f"#!/bin/sh\n{noting}\n{command}\n"), folder) as script:
        game.set_vizdoom_path(str(script))
        game.clear_game_args()
        try:
            yield
        finally:
            game.set_vizdoom_path(engine)
            game.set_game_args(arguments)


def passed_value(folder: Path, switch: str) -> str | None:
    """Return the value that ViZDoom gave a switch in this folder's launch, if any."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        words = (folder / _ARGUMENTS_FILE).read_text(errors="replace").split("\n")
        return words[words.index(switch) + 1]
    return None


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
