"""Times each fast path beside its baseline, in one run and at equal threads."""

from __future__ import annotations

import json
import pkgutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import cv2
import threadpoolctl
import torch
import tyro

from benchmarks.core.flags import output_folder, require_at_least
from benchmarks.core.sections import Table
from benchmarks.core.system import describe_processor, describe_system
from benchmarks.performance.speed.timing import Conditions, Row
from benchmarks.report import print_table
from envwrappers.runtime.commands import reporting_errors, without_repeats
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.outputs import owning, set_aside
from policies.fast.precision import checked_device

FORMAT_VERSION = 1

# Each is a module of ``benchmarks.performance.speed``, with ``measure(conditions)``.
Work = Literal["rocket2", "search", "encoding", "doom", "batching"]


@dataclass(frozen=True)
class Settings:
    """Time each fast path beside its baseline."""

    work: tuple[Work, ...] = get_args(Work)
    """What to time."""
    threads: int = 1
    """Threads for every contender."""
    device: str = "cpu"
    """Where networks and the search run, such as cpu or cuda."""
    small: bool = False
    """Shrink the work to a few seconds. That checks the rows, and measures nothing."""
    out: Path | None = None
    """The folder for speed.json. By default a new one in runs/."""

    def __post_init__(self) -> None:
        require_at_least(self, threads=1)
        if not self.work:
            raise ValueError(f"Give --work at least one of {', '.join(get_args(Work))}.")


def main(arguments: list[str] | None = None) -> None:
    with reporting_errors():
        settings = tyro.cli(Settings, args=without_repeats(arguments))
        hardware = _describe_hardware(checked_device(settings.device), settings.threads)
        file = output_folder(settings.out, "speed") / "speed.json"
        rows: list[Row] = []
        with owning(file.parent):
            for number, work in enumerate(dict.fromkeys(settings.work)):
                rows += _measure(work, settings)
                if number == 0:
                    set_aside(file.parent, [file.name])
                results = _results(settings, hardware, rows)
                write_atomically(file, json.dumps(results, indent=1).encode())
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


def _results(settings: Settings, hardware: str, rows: list[Row]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "settings": asdict(settings) | {"out": None},
        "hardware": hardware,
        "system": describe_system(),
        "rows": [asdict(row) | {"speed_up": row.speed_up} for row in rows],
    }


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


if __name__ == "__main__":
    main()
