"""Finds what a run leaves behind, and what it piles up on the way."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from envwrappers.runtime.workers.process import own_workers

_SHARED_MEMORY = Path("/dev/shm")
_SECONDS_TO_CLEAN_UP = 30.0  # A killed worker's engine is cleared away by another process.
#: How far the last quarter's peak may lie above the first half's. Results take some room.
_ALLOWANCES = {"MB": 64, "descriptors": 16, "processes": 8}


@contextlib.contextmanager
def watching_for_leaks() -> Iterator[dict[str, list[str]]]:
    """Yield a dict that names the leftovers once the block is over.

    The block gets a temporary folder of its own, which also marks the processes that it starts.
    Shared memory has no such mark: a new file counts unless a live process has it mapped.
    """
    leaks: dict[str, list[str]] = {}
    memory, descriptors = _shared_memory(), psutil.Process().num_fds()
    with (
        tempfile.TemporaryDirectory(prefix="soak-") as folder,
        mock.patch.dict(os.environ, TMPDIR=folder),
        mock.patch.object(tempfile, "tempdir", folder),
    ):
        yield leaks
        give_up = time.monotonic() + _SECONDS_TO_CLEAN_UP
        while not leaks or (any(leaks.values()) and time.monotonic() < give_up):
            time.sleep(0.2)
            leaks["processes left"] = _processes_marked(folder)
            leaks["shared-memory files left"] = _unmapped(_shared_memory() - memory)
            leaks["temporary folders left"] = _temporary_files(Path(folder))
            leaks["descriptors left"] = ["open"] * (psutil.Process().num_fds() - descriptors)


class Gauge:
    """Readings over time of this process, of its workers, and of all below it."""

    def __init__(self) -> None:
        self._readings: dict[tuple[str, str], list[int]] = defaultdict(list)

    def read(self) -> None:
        own = psutil.Process()
        self._readings["all", "processes"].append(1 + len(own.children(recursive=True)))
        for name, processes in (("main", [own]), ("worker", own_workers())):
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    self._readings[name, "MB"].append(process.memory_info().rss // 10**6)
                    self._readings[name, "descriptors"].append(process.num_fds())

    def peaks_by_quarter(self) -> dict[str, list[int]]:
        return {
            " ".join(key): [int(part.max(initial=0)) for part in np.array_split(values, 4)]
            for key, values in self._readings.items()
        }

    def growth_past_allowance(self) -> dict[str, int]:
        growth = {}
        for name, (*earlier, _, last) in self.peaks_by_quarter().items():
            rise = last - max(earlier)
            growth[f"growth in {name}"] = rise if rise > _ALLOWANCES[name.split()[-1]] else 0
        return growth


def _temporary_files(folder: Path) -> list[str]:
    """Leave out PulseAudio's one folder for each user, which the first ViZDoom has it make."""
    runtime_folder = next(folder.glob("pulse-*"), None)
    return [each.name for each in folder.iterdir() if each != runtime_folder]


def _shared_memory() -> set[str]:
    return {file.name for file in _SHARED_MEMORY.glob("ViZDoom*")}


def _unmapped(names: set[str]) -> list[str]:
    for pid in set(psutil.pids()) - {os.getpid()} if names else ():
        with contextlib.suppress(OSError):
            maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
            names = {name for name in names if name not in maps}
    return sorted(names)


def _processes_marked(folder: str) -> list[str]:
    return [
        f"{process.info['name']} {process.pid}"
        for process in psutil.process_iter(["name", "environ"])
        if (process.info["environ"] or {}).get("TMPDIR") == folder
    ]
