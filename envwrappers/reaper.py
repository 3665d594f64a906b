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
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from pathlib import Path

import psutil

# Descendants inherit this variable however they detach themselves, so it finds Java too.
_MARK = "CROSSVIEW_WORKSPACE"
_LOG_TAIL_BYTES = 2000
_KILL_ROUNDS = 100


class Workspace:
    """A temporary folder that takes an engine's processes along when it goes.

    A process belongs to it when it descends from one started with ``environment()``, or when
    it is called ``process_name`` and works in the folder.
    """

    def __init__(self, process_name: str = "") -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="crossview-")).resolve()
        #: Where the engine should write whatever it prints.
        self.log_file = self.folder / "engine.log"
        self._process_name = process_name
        self._companion = subprocess.Popen(
            [sys.executable, "-P", __file__, str(self.folder), process_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd=self.folder.parent,
            text=True,
            start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
        )
        self._close = weakref.finalize(self, _dismiss, self._companion, os.getpid())

    def environment(self) -> dict[str, str]:
        """Return this process's environment variables, marked as the workspace's."""
        return {**os.environ, _MARK: str(self.folder)}

    def also_remove(self, paths: list[str]) -> None:
        """Delete these files too, such as the engine's shared memory."""
        if paths:
            print(json.dumps(paths), file=self._companion.stdin, flush=True)

    def processes(self) -> list[psutil.Process]:
        """Return the engine's live processes."""
        return _processes_of(self.folder, self._process_name)

    def kill_processes(self) -> None:
        """Kill the engine and keep its files."""
        _kill_all(self.folder, self._process_name)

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


def _dismiss(companion: subprocess.Popen[str], owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's engine alone.
        # Such a child may also hold the pipe open, so say "now" as well as closing it.
        companion.communicate("null\n")


def _processes_of(folder: Path, name: str) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if name and process.name() == name:
                if process.cwd() == str(folder):
                    found.append(process)
            elif process.environ().get(_MARK) == str(folder):
                # A launcher may give its child an environment of its own, without the mark.
                found += [process, *process.children(recursive=True)]
    return found


def _kill_all(folder: Path, name: str) -> None:
    """Kill until none is left, since one may start another in the meantime."""
    for _ in range(_KILL_ROUNDS):
        if not (processes := _processes_of(folder, name)):
            return
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def _wait_then_clean(folder: Path, process_name: str) -> None:
    leftovers: list[str] = []
    while paths := json.loads(sys.stdin.readline() or "null"):
        leftovers += paths
    _kill_all(folder, process_name)
    for path in leftovers:
        Path(path).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _wait_then_clean(Path(sys.argv[1]), sys.argv[2])
