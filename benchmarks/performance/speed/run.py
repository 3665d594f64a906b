"""The flags of the speed benchmark, and its run."""

from __future__ import annotations

import pkgutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, get_args

import cv2
import threadpoolctl
import torch

from benchmarks.core.report import print_table
from benchmarks.core.results import describe_processor, write_results
from benchmarks.core.sections import Table
from benchmarks.core.settings import (
    DeviceSettings,
    require_at_least,
)
from benchmarks.performance.speed.timing import Conditions, Row
from policies.fast.precision import checked_device

# Each is a module of ``benchmarks.performance.speed``, with ``measure(conditions)``.
Work = Literal["rocket2", "search", "encoding", "doom", "batching", "serving"]


@dataclass(frozen=True, kw_only=True)
class Settings(DeviceSettings):
    """Time each fast path beside its baseline."""

    work: tuple[Work, ...] = get_args(Work)
    """What to time."""
    threads: int = 1
    """Threads for every contender."""
    small: bool = False
    """Shrink the work to a few seconds. That checks the rows, and measures nothing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, threads=1)
        if not self.work:
            raise ValueError(f"Give --work at least one of {', '.join(get_args(Work))}.")


def run(settings: Settings, out: Path) -> None:
    """Time each piece of work, writing the results as they grow."""
    hardware = _describe_hardware(checked_device(settings.device), settings.threads)
    file, rows = out / "speed.json", list[Row]()
    for number, work in enumerate(dict.fromkeys(settings.work)):
        rows += _measure(work, settings)
        timings = [asdict(row) | {"speed_up": row.speed_up} for row in rows]
        results = {"settings": settings.record(), "hardware": hardware, "rows": timings}
        write_results(file, results, keep_earlier=number == 0)
    print_table(_table(rows))
    for row in rows:  # Too long for a column.
        print(f"{row.work}: {row.agreement}")
    print(f"On {hardware}. Wrote {file}")


def _measure(work: Work, settings: Settings) -> list[Row]:
    measure = pkgutil.resolve_name(f"benchmarks.performance.speed.{work}:measure")
    torch.set_num_threads(settings.threads)
    cv2.setNumThreads(settings.threads)
    with threadpoolctl.threadpool_limits(settings.threads):
        return list(measure(Conditions(settings.device, settings.threads, settings.small)))


def _describe_hardware(device: torch.device, threads: int) -> str:
    gpu = f"{torch.cuda.get_device_name(device)} and " if device.type == "cuda" else ""
    return f"{gpu}{describe_processor()['name']}, with {threads} thread{'s' * (threads > 1)}"


def _table(rows: list[Row]) -> Table:
    return Table(
        ["work", "per", "baseline ms", "fast ms", "speed-up", "target"],
        [
            [
                row.work,
                row.unit,
                f"{row.baseline_ms:.2f}",
                f"{row.fast_ms:.2f}",
                f"{row.speed_up:.2f}x",
                f"{row.target:g}x" if row.target else "",
            ]
            for row in rows
        ],
    )
