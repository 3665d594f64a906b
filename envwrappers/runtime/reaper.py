"""Cleans up after an engine, even when its owner is killed.

Engines outlive a Python process that ends without running ``close``, which is how vector
environments' workers end. So each engine gets a small companion process that waits on a pipe
from the owner. When the pipe closes, for whatever reason, the companion kills the engine and
deletes its files. This file is also that companion's script, and imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

# Descendants inherit this variable however they detach themselves, so it finds Java too.
_MARK = "CROSSVIEW_WORKSPACE"
_LOG_TAIL_BYTES = 2000
_KILL_ROUNDS = 100
_OWNER_CHECK_S = 1.0
#: Long enough for a process that is being started, or a file that is being opened, to show.
_SETTLE_S = 0.3


class Workspace:
    """A temporary folder that takes an engine's processes along when it goes.

    A process belongs to it when it descends from one started with ``environment()``, or with
    ``mark`` among its variables. In a forked child, it leaves the parent's engine alone.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.gettempdir(), f"crossview-{uuid.uuid4().hex[:16]}").resolve()
        #: Where the engine should write whatever it prints.
        self.log_file = self.folder / "engine.log"
        self.mark = {_MARK: str(self.folder)}
        self._owner = os.getpid()
        self._companion = subprocess.Popen(
            [sys.executable, "-P", __file__, str(self.folder), str(self._owner)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd=self.folder.parent,
            text=True,
            start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
        )
        self._close = weakref.finalize(self, _dismiss, self._companion, self._owner)
        self.folder.mkdir(0o700)  # Only now is there someone to remove it.

    def environment(self) -> dict[str, str]:
        """Return this process's variables, marked, and with temporary files kept in the folder."""
        return {**os.environ, **self.mark, "TMPDIR": str(self.folder)}

    @contextlib.contextmanager
    def starting(self, folder: Path, pattern: str) -> Iterator[list[str]]:
        """Start an engine that makes files of its own naming, such as its shared memory.

        Add their names to the yielded list, to have them deleted in the end. If the block does not
        get that far, they are taken to be the new files like ``pattern`` that no process uses.
        """
        self._tell(start=[str(folder), pattern, _inodes(folder, pattern)])
        names: list[str] = []
        try:
            yield names
        finally:
            if names:
                self._tell(start=None, files=[str(folder / name) for name in names])

    def processes(self) -> list[psutil.Process]:
        """Return the engine's live processes."""
        return _processes_of(self.folder)

    def kill_processes(self) -> None:
        """Kill the engine and keep its files."""
        if os.getpid() == self._owner:
            _kill_all(self.folder)

    def log_tail(self) -> str:
        """Return the end of ``log_file``, for an error message."""
        if not self.log_file.exists():
            return ""
        with self.log_file.open("rb") as log:
            log.seek(max(0, self.log_file.stat().st_size - _LOG_TAIL_BYTES))
            return log.read(_LOG_TAIL_BYTES).decode(errors="replace")

    def close(self) -> None:
        """Kill the engine, delete its files, and wait until that is done. Safe to repeat."""
        self._close()

    def _tell(self, **news: Any) -> None:
        print(json.dumps(news), file=self._companion.stdin, flush=True)


def _dismiss(companion: subprocess.Popen[str], owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's engine alone.
        # Such a child may also hold the pipe open, so say "now" as well as closing it.
        companion.communicate('{"closed": true}\n')


def _processes_of(folder: Path) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.environ().get(_MARK) == str(folder):
                # A launcher may give its child an environment of its own, without the mark.
                found += [process, *process.children(recursive=True)]
    return found


def _kill_all(folder: Path) -> None:
    """Kill until none is left, since one may start another in the meantime."""
    for attempt in range(_KILL_ROUNDS):
        if not (processes := _processes_of(folder)):
            return
        for process in processes:
            with contextlib.suppress(psutil.Error):
                # Given the chance, a display removes its lock and its socket.
                may_tidy = attempt < _KILL_ROUNDS // 2 and process.name() == "Xvfb"
                process.send_signal(signal.SIGTERM if may_tidy else signal.SIGKILL)
        time.sleep(0.01)


def _inodes(folder: Path, pattern: str) -> dict[str, int]:
    """Return this user's files. A name alone would not tell a new one from the one it replaced."""
    found = {}
    for file in folder.glob(pattern):
        with contextlib.suppress(OSError):
            if (status := file.lstat()).st_uid == os.getuid():
                found[str(file)] = status.st_ino
    return found


def _unbound(files: set[str]) -> set[str]:
    """Leave out the sockets that are in use. A dead display's number is soon another's."""
    if not any(Path(file).is_socket() for file in files):
        return files
    return files - {each.laddr for each in psutil.net_connections("unix")}


def _unused_new_files(owner: int, folder: str, pattern: str, before: dict[str, int]) -> set[str]:
    new = {file for file, _ in _inodes(Path(folder), pattern).items() - before.items()}
    time.sleep(_SETTLE_S)
    for pid in set(psutil.pids()) - {owner}:
        with contextlib.suppress(OSError):
            maps = Path(f"/proc/{pid}/maps").read_text(errors="replace") if new else ""
            new = {file for file in new if file not in maps}
    return new


def _hear_out(owner: int) -> dict[str, Any]:
    """Return all that the owner says, once it closes the workspace or dies."""
    told: dict[str, Any] = {}
    with os.fdopen(0, "rb", buffering=0) as pipe:
        while "closed" not in told:
            if select.select([pipe], [], [], _OWNER_CHECK_S)[0]:
                if not (line := pipe.readline()).endswith(b"\n"):
                    break
                told |= json.loads(line)
            elif os.getppid() != owner:  # Its forked children may keep the pipe open.
                break
    return told


def _wait_then_clean(folder: Path, owner: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A job scheduler sends it to every process.
    told = _hear_out(owner)
    _kill_all(folder)
    if "closed" not in told:
        time.sleep(_SETTLE_S)
        _kill_all(folder)
    files = set(told.get("files", ()))
    if start := told.get("start"):
        files |= _unused_new_files(owner, *start)
    shutil.rmtree(folder, ignore_errors=True)
    for file in _unbound(files):
        Path(file).unlink(missing_ok=True)


if __name__ == "__main__":
    _wait_then_clean(Path(sys.argv[1]), int(sys.argv[2]))
