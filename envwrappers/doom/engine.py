"""One ViZDoom process: starting it, bounding each call in time, and leaving nothing behind."""

from __future__ import annotations

import contextlib
import ctypes
import os
import queue
import shutil
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import gymnasium as gym
import vizdoom as vzd

from envwrappers.doom.configs import FREEDOOM_2
from envwrappers.doom.launcher import engine_command, launching, passed_value
from envwrappers.errors import EngineCrashed
from envwrappers.runtime.reaper import Workspace

T = TypeVar("T")
# A result and an error. A Future would cost a step several times as much as this queue does.
_Answer = queue.SimpleQueue[tuple[Any, Exception | None]]
_Calls = queue.SimpleQueue[tuple[Callable[[], Any], _Answer] | None]

_CLOSE_DEADLINE_S = 2.0
_SHARED_MEMORY_PREFIXES = ("ViZDoomSM", "ViZDoomMQCtr", "ViZDoomMQDoom")
_ENGINE_ERRORS = (
    vzd.ViZDoomErrorException,
    vzd.ViZDoomUnexpectedExitException,
    vzd.ViZDoomIsNotRunningException,
    vzd.MessageQueueException,
    vzd.SharedMemoryException,
)
_SETTINGS_FILE = "_vizdoom.ini"
_games: weakref.WeakSet[vzd.DoomGame] = weakref.WeakSet()


class Engine:
    """Owns a ``DoomGame``. Configure the game, ``start`` it, and then use it only through ``call``.

    Calls run on a thread of their own. A ViZDoom call can block for ever, even after its
    process is killed, and this way a deadline or Ctrl-C can leave it behind.
    """

    def __init__(self, game: vzd.DoomGame, deadline_s: float) -> None:
        self._game = game
        self._deadline_s = deadline_s
        self._owner = os.getpid()
        self._workspace = Workspace()
        _games.add(game)
        self._calls: _Calls = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(self._calls,), daemon=True).start()
        self._shut_down = weakref.finalize(
            self, _shut_down, game, self._calls, self._workspace, self._owner
        )

    @property
    def folder(self) -> Path:
        """The engine's working directory, deleted on close."""
        return self._workspace.folder

    @property
    def closed(self) -> bool:
        """Whether it can no longer be used. In a forked child, the parent's engine cannot."""
        return not self._shut_down.alive or os.getpid() != self._owner

    @property
    def pid(self) -> int | None:
        return next((process.pid for process in self._workspace.processes()), None)

    def start(self) -> None:
        """Start the engine without sound or a window, waiting for each call."""
        game = self._game
        game.set_mode(vzd.Mode.PLAYER)
        game.set_window_visible(False)
        game.set_sound_enabled(False)
        game.set_audio_buffer_enabled(False)
        # Left empty, it would be any doom2.wad that lies in the working folder.
        game.set_doom_game_path(game.get_doom_game_path() or str(FREEDOOM_2))
        # The engine rewrites its settings file on exit, which would reach other environments.
        if Path(game.get_doom_config_path()).is_file():
            shutil.copyfile(game.get_doom_config_path(), self.folder / _SETTINGS_FILE)
        game.set_doom_config_path(_SETTINGS_FILE)
        try:
            with launching(game, engine_command(game, self._workspace), self.folder):
                self._initialise()
        except BaseException:
            self.close()
            raise

    def call(
        self,
        stage: str,
        work: Callable[[vzd.DoomGame], T],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> T:
        """Return ``work(game)``. A death or a hang closes the engine and raises.

        Args:
            meanwhile: what this thread does before it waits.
        """
        if os.getpid() != self._owner:
            raise gym.error.ResetNeeded(
                "This episode belongs to the process that forked this one. "
                "Call reset() to start an engine here."
            )
        game = self._game
        answer = _submit(self._calls, lambda: work(game))
        with self._watching(stage):
            meanwhile()
            return _wait_for(answer, self._deadline_s)

    def close(self) -> None:
        self._shut_down()

    def _initialise(self) -> None:
        game = self._game
        with (
            self._watching("start"),
            self._workspace.starting(Path("/dev/shm"), "ViZDoom*") as shared_memory,
        ):
            try:
                _wait_for(_submit(self._calls, game.init), self._deadline_s)
            finally:  # After a failure too, or another thread's new files could pass for ours.
                if instance := _instance_of(game) or passed_value(self.folder, "+viz_instance_id"):
                    shared_memory += [prefix + instance for prefix in _SHARED_MEMORY_PREFIXES]
        # It has then started another map, and the first reset would ask for this one for ever.
        log = self._workspace.log_file
        if log.exists() and b"\nCan't find map " in log.read_bytes():
            raise ValueError(f"The engine cannot load the map {game.get_doom_map().upper()}.")

    @contextlib.contextmanager
    def _watching(self, stage: str) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, *_ENGINE_ERRORS) as error:
            cause = str(error) or f"no answer in {self._deadline_s:g} s"
            log = self._workspace.log_tail()
            self._abandon()
            raise EngineCrashed(stage, cause, log) from error
        except KeyboardInterrupt:
            self._abandon()
            raise

    def _abandon(self) -> None:
        self._workspace.kill_processes()
        self.close()


def _instance_of(game: vzd.DoomGame) -> str | None:
    return game.get_instance_id() if game.is_running() else None


def _keep_parents_games() -> None:
    """Never let a forked child free them, as a game's destructor ends its engine."""
    for game in _games:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(game))


os.register_at_fork(after_in_child=_keep_parents_games)


def _submit(calls: _Calls, work: Callable[[], Any]) -> _Answer:
    answer: _Answer = queue.SimpleQueue()
    calls.put((work, answer))
    return answer


def _wait_for(answer: _Answer, deadline_s: float) -> Any:
    try:
        result, error = answer.get(timeout=deadline_s)
    except queue.Empty:
        raise TimeoutError from None
    if error is not None:
        raise error
    return result


def _serve(calls: _Calls) -> None:
    """Run calls in order. An executor would do, but Python waits for its threads at exit."""
    while call := calls.get():
        work, answer = call
        try:
            answer.put((work(), None))
        except Exception as error:
            answer.put((None, error))
        # These refer to the environment, which would then never be collected and closed.
        del call, work, answer


def _shut_down(game: vzd.DoomGame, calls: _Calls, workspace: Workspace, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's engine alone.
        return
    try:
        with contextlib.suppress(TimeoutError, *_ENGINE_ERRORS):
            _wait_for(_submit(calls, game.close), _CLOSE_DEADLINE_S)
    finally:
        calls.put(None)
        workspace.close()
