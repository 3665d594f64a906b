"""Measures the time and memory that a command takes, with all the processes that it starts."""

from __future__ import annotations

import contextlib
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_INTERVAL_S = 0.1


@dataclass(frozen=True)
class Usage:
    """What a command took.

    Attributes:
        peak_mb: resident memory, without mapped files, which the system can drop at any time.
    """

    seconds: float
    peak_mb: float


def measure_usage(command: Sequence[str], log: Path) -> Usage:
    """Run the command in the log's folder. Raise ``ChildProcessError`` if it fails."""
    started, peak_bytes = time.perf_counter(), 0
    with (
        log.open("wb") as output,
        psutil.Popen(command, cwd=log.parent, stdout=output, stderr=subprocess.STDOUT) as process,
    ):
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _private_bytes(process))
            time.sleep(_SAMPLE_INTERVAL_S)
    if process.returncode:
        ending = log.read_text(errors="replace")[-1000:]
        raise ChildProcessError(f"{log.stem} exited with {process.returncode}:\n{ending}")
    return Usage(time.perf_counter() - started, peak_bytes / 1e6)


def _private_bytes(root: psutil.Process) -> int:
    total = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total
