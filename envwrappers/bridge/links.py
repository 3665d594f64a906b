"""The two ways to reach a driver: in another Python, or here, round the caller's own engine."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import threading
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Protocol

from envwrappers.bridge import wire, worker
from envwrappers.bridge.interpreters import engine_environment
from envwrappers.errors import EngineCrashed, EngineUnavailable
from envwrappers.runtime.reaper import Workspace

_CLOSE_DEADLINE_S = 5.0
_EXIT_WAIT_S = 1.0


class Link(Protocol):
    def call(self, stage: str, method: str, arguments: Mapping[str, Any], deadline_s: float) -> Any:
        """Call a method of the driver. The first call builds it, from the arguments."""

    def log_tail(self) -> str:
        """Return the end of what the engine printed."""

    def close(self, politely: bool) -> None:
        """End the engine; ``politely`` lets its driver close it first."""


class WorkerLink:
    """A worker process. It works in a temporary folder, which gets whatever the engine writes."""

    def __init__(self, python: str, driver_file: Path) -> None:
        self._workspace = Workspace()
        self._connection, theirs = socket.socketpair()
        with theirs, self._workspace.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [python, "-u", worker.__file__, driver_file, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._workspace.folder,
                env=engine_environment(python, self._workspace.environment()),
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def call(self, stage: str, method: str, arguments: Mapping[str, Any], deadline_s: float) -> Any:
        request = wire.encode({"method": method, "arguments": arguments})
        deadline = time.monotonic() + deadline_s
        try:
            self._connection.settimeout(deadline_s)
            wire.send(self._connection, request)
            reply = wire.receive(self._connection, deadline)
        except TimeoutError:
            raise EngineCrashed(stage, f"no answer in {deadline_s:g} s", self.log_tail()) from None
        except (EOFError, OSError, ValueError) as error:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(_EXIT_WAIT_S)
            status = self.process.returncode
            cause = str(error) if status is None else f"its Python exited with status {status}"
            raise EngineCrashed(stage, cause, self.log_tail()) from error
        match reply:
            case {"result": result}:
                return result
            case {"error": str(), "message": str()}:
                _raise(reply, stage, self.log_tail())
        raise EngineCrashed(stage, "its answer has no result", self.log_tail())

    def log_tail(self) -> str:
        return self._workspace.log_tail()

    def close(self, politely: bool) -> None:
        try:
            if politely:
                with contextlib.suppress(EngineCrashed):
                    self.call("close", "close", {}, _CLOSE_DEADLINE_S)
        finally:
            self._workspace.close()
            # Orphans that have also shed the workspace's mark are still in the worker's group.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self._connection.close()


class LocalLink:
    """A driver round an engine that the caller made. No deadline can interrupt it."""

    _by_engine: ClassVar = weakref.WeakValueDictionary[int, "LocalLink"]()
    _claiming: ClassVar = threading.Lock()

    def __init__(self, engine: Any, driver_file: Path) -> None:
        self._engine = engine
        self._pid = os.getpid()
        self._engine_id = id(getattr(engine, "unwrapped", engine))
        with self._claiming:
            if holder := self._by_engine.get(self._engine_id):
                user = "environment" if holder._pid == self._pid else "process, before a fork"
                raise ValueError(
                    f"This engine is already in use by another {user}. Give each environment "
                    "an engine of its own, or close the other first."
                )
            self._by_engine[self._engine_id] = self
        self._driver_class = worker.load_file(driver_file).Driver
        self._driver: Any = None

    def call(self, stage: str, method: str, arguments: Mapping[str, Any], deadline_s: float) -> Any:
        arguments = wire.as_received(arguments)
        try:
            if self._driver is None:
                self._driver = self._driver_class(**arguments, engine=self._engine)
                return None
            return wire.as_received(getattr(self._driver, method)(**arguments))
        except (Exception, SystemExit) as error:
            _raise(worker.failure_reply(error), stage, "")

    def log_tail(self) -> str:
        return ""

    def close(self, politely: bool) -> None:
        """Close the engine only when asked: after a failure it is all there is to reset."""
        with self._claiming:
            if self._by_engine.get(self._engine_id, self) is not self:
                return  # Another environment has taken the engine since this link failed.
            self._by_engine.pop(self._engine_id, None)
        if politely and self._driver is not None:
            self._driver.close()


def _raise(reply: Mapping[str, str], stage: str, log: str) -> NoReturn:
    if reply["error"] == "BadSetting":
        raise ValueError(reply["message"])
    if reply["error"] == "Unavailable" and stage != "step":
        advice = "Run `crossview doctor` for the steps to install it."
        raise EngineUnavailable(f"{reply['message']}\n{advice}\n{log}".strip())
    raise EngineCrashed(stage, reply["message"], log)
