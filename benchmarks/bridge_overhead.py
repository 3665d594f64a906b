"""Measures what the bridge adds to a 640x360 step, against the same driver called directly."""

from __future__ import annotations

import platform
import statistics
import sys
import time
from pathlib import Path

import tyro

from benchmarks.performance.bridge_echo import Driver
from envwrappers.actions import noop_action
from envwrappers.bridge.interpreters import interpreter_path
from envwrappers.bridge.links import WorkerLink
from envwrappers.runtime.commands import reporting_errors


def main(steps: int = 2000, python: Path = Path(sys.executable)) -> None:
    """Time a step that only returns a frame, in this process and through the bridge, in turn.

    Args:
        steps: Steps to time on each side.
        python: The worker's interpreter; it needs numpy.
    """
    if steps < 2:
        raise ValueError(f"steps must be at least 2, not {steps}.")
    direct, arguments = Driver(), {"action": noop_action()}
    link = WorkerLink(
        interpreter_path(python), Path(__file__).resolve().parent / "performance/bridge_echo.py"
    )
    added_ms = []
    try:
        link.call("start", "", {}, deadline_s=60)
        for _ in range(steps):
            started = time.perf_counter()
            direct.step(**arguments)
            between = time.perf_counter()
            link.call("step", "step", arguments, deadline_s=60)
            added_ms.append(1000 * ((time.perf_counter() - between) - (between - started)))
    finally:
        link.close(politely=True)
    median, slow = statistics.median(added_ms), statistics.quantiles(added_ms, n=100)[-1]
    print(
        f"The bridge adds {median:.2f} ms to a step (median of {steps}; 99th centile {slow:.2f})."
    )
    print(f"That is {median / 50:.1%} of a 50 ms step, on {platform.platform()}.")


if __name__ == "__main__":
    with reporting_errors():
        tyro.cli(main)
