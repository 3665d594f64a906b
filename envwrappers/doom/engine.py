"""One ViZDoom process: starting it, bounding each call in time, and leaving nothing behind."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

import vizdoom as vzd

from envwrappers.errors import EngineCrashed
from envwrappers.reaper import Workspace

_WATCH_INTERVAL_S = 0.25
_SHARED_MEMORY_PREFIXES = ("ViZDoomSM", "ViZDoomMQCtr", "ViZDoomMQDoom")
_ENGINE_ERRORS = (
    vzd.ViZDoomErrorException,
    vzd.ViZDoomUnexpectedExitException,
    vzd.ViZDoomIsNotRunningException,
    vzd.MessageQueueException,
    vzd.SharedMemoryException,
)
_working_directory_lock = threading.Lock()


class _Watchdog(threading.Thread):
    """Kills the engine when a call passes its deadline, which makes that call raise."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(daemon=True, name="crossview-doom-watchdog")
        self.deadline: float | None = None
        self.fired = False
        self.stopped = threading.Event()
        self._workspace = workspace

    def run(self) -> None:
        while not self.stopped.wait(_WATCH_INTERVAL_S):
            deadline = self.deadline
            if deadline is not None and time.monotonic() > deadline:
                self.fired = True
                self._workspace.kill_processes()


class Engine:
    """Owns a ``DoomGame``. Configure ``game``, call ``start``, and make calls inside ``stage``."""

    def __init__(self, game: vzd.DoomGame, deadline_s: float) -> None:
        self.game = game
        self._deadline_s = deadline_s
        self._workspace = Workspace("vizdoom")
        self._watchdog = _Watchdog(self._workspace)
        self._watchdog.start()
        self._shut_down = weakref.finalize(
            self, _shut_down, game, self._workspace, self._watchdog, os.getpid()
        )

    @property
    def folder(self) -> Path:
        """The engine's working directory, deleted on close."""
        return self._workspace.folder

    @property
    def closed(self) -> bool:
        return not self._shut_down.alive

    @property
    def pid(self) -> int | None:
        return next((process.pid for process in self._workspace.processes()), None)

    def start(self) -> None:
        self.game.add_game_args(f"+logfile {self._workspace.log_file.name}")
        # ViZDoom has no setting for where it writes its own folder: it uses the directory that
        # it inherits.
        with self.stage("start"), _working_directory_lock, contextlib.chdir(self.folder):
            self.game.init()
        instance = self.game.get_instance_id()
        self._workspace.also_remove(
            [f"/dev/shm/{prefix}{instance}" for prefix in _SHARED_MEMORY_PREFIXES]
        )

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[vzd.DoomGame]:
        """Turn a death or a hang within the block into ``EngineCrashed``."""
        self._watchdog.deadline = time.monotonic() + self._deadline_s
        try:
            yield self.game
        except _ENGINE_ERRORS as error:
            cause = f"no answer in {self._deadline_s:g} s" if self._watchdog.fired else str(error)
            log = self._workspace.log_tail()
            self.close()
            raise EngineCrashed(name, cause, log) from error
        finally:
            self._watchdog.deadline = None

    def close(self) -> None:
        self._shut_down()


def _shut_down(game: vzd.DoomGame, workspace: Workspace, watchdog: _Watchdog, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's engine alone.
        return
    watchdog.deadline = time.monotonic() + 2.0
    try:
        with contextlib.suppress(*_ENGINE_ERRORS):
            game.close()
    finally:
        watchdog.stopped.set()
        workspace.close()
