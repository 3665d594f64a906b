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
from pathlib import Path

import psutil


class Workspace:
    """A temporary folder that takes the engine started in it along when it goes."""

    def __init__(self, process_name: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="crossview-")).resolve()
        self._process_name = process_name
        self._companion = subprocess.Popen(
            [sys.executable, "-P", __file__, str(self.folder), process_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd=self.folder.parent,
            text=True,
            start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
        )

    def also_remove(self, paths: list[str]) -> None:
        """Delete these files too, such as the engine's shared memory."""
        print(json.dumps(paths), file=self._companion.stdin, flush=True)

    def processes(self) -> list[psutil.Process]:
        """Return the engine's live processes."""
        return _processes_in(self.folder, self._process_name)

    def kill_processes(self) -> None:
        """Kill the engine and keep its files."""
        _kill(self.processes())

    def close(self) -> None:
        """Kill the engine, delete its files, and wait until that is done."""
        # A forked child may hold the pipe open, so say "now" as well as closing it.
        self._companion.communicate("null\n")


def _processes_in(folder: Path, name: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.name() == name and process.cwd() == str(folder):
                found.append(process)
    return found


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _wait_then_clean(folder: Path, process_name: str) -> None:
    leftovers: list[str] = []
    while paths := json.loads(sys.stdin.readline() or "null"):
        leftovers += paths
    _kill(_processes_in(folder, process_name))
    for path in leftovers:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _wait_then_clean(Path(sys.argv[1]), sys.argv[2])
