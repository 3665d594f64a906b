"""One ViZDoom process: starting it, bounding each call in time, and leaving nothing behind."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import vizdoom as vzd

from envwrappers.errors import EngineCrashed
from envwrappers.reaper import Workspace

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
#: Held while the process's working directory is changed for ViZDoom's sake.
working_directory_lock = threading.Lock()


class Engine:
    """Owns a ``DoomGame``. Configure the game, ``start`` it, and then use it only through ``call``.

    Calls run on a thread of their own. A ViZDoom call can block for ever, even after its
    process is killed, and this way a deadline or Ctrl-C can leave it behind.
    """

    def __init__(self, game: vzd.DoomGame, deadline_s: float) -> None:
        self._game = game
        self._deadline_s = deadline_s
        self._workspace = Workspace("vizdoom")
        self._calls: _Calls = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(self._calls,), daemon=True).start()
        self._shut_down = weakref.finalize(
            self, _shut_down, game, self._calls, self._workspace, os.getpid()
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
        self._game.add_game_args(f"+logfile {self._workspace.log_file.name}")
        # ViZDoom has no setting for where it writes its own folder: it uses the directory that
        # it inherits.
        with (
            working_directory_lock,
            contextlib.chdir(self.folder),
            self._workspace.starting(Path("/dev/shm"), "ViZDoom*") as shared_memory,
        ):
            self.call("start", lambda game: game.init())
            instance = self._game.get_instance_id()
            shared_memory += [prefix + instance for prefix in _SHARED_MEMORY_PREFIXES]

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
        game = self._game
        answer = _submit(self._calls, lambda: work(game))
        try:
            meanwhile()
            return _wait_for(answer, self._deadline_s)
        except (TimeoutError, *_ENGINE_ERRORS) as error:
            cause = str(error) or f"no answer in {self._deadline_s:g} s"
            log = self._workspace.log_tail()
            self._abandon()
            raise EngineCrashed(stage, cause, log) from error
        except KeyboardInterrupt:
            self._abandon()
            raise

    def close(self) -> None:
        self._shut_down()

    def _abandon(self) -> None:
        self._workspace.kill_processes()
        self.close()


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
