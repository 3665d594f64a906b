"""The jobs that are scaled up, and the run that measures them."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

import psutil

from benchmarks.core.report import print_table
from benchmarks.core.results import describe_processor, write_results
from benchmarks.core.sections import Table
from benchmarks.core.settings import (
    OutputSettings,
)

_SAMPLE_INTERVAL_S = 0.1

Dimension = Literal["recordings", "index", "episode", "report"]


@dataclass(frozen=True)
class Usage:
    """What a command took, with all the processes that it started.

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


@dataclass(frozen=True)
class _Series:
    """Jobs that run in order, in one folder. Each is a module and its arguments, with ``{size}``.

    Attributes:
        preparation: runs first, and is not measured.
        proofs: what a job must print, to show that it did not end short of its size.
    """

    unit: str
    usual_size: int
    small_size: int
    jobs: Mapping[str, str]
    preparation: tuple[str, ...] = ()
    proofs: Mapping[str, str] = field(default_factory=dict)


_MADE_UP = "benchmarks.performance.scale.made_up"
_LOGS = "--task harvest_log --resolution 256 144"
# The task needs a look down, which this mapping masks, so the step limit ends the episode.
_ENDLESS = (
    "--task place_minecart --env-options mapping=paper --resolution 256 144 --step-limit {size}"
)
_SERIES: Mapping[Dimension, _Series] = {
    "recordings": _Series(
        "recordings",
        usual_size=100,
        small_size=2,
        jobs={
            "record": f"crossview record {_LOGS} --episodes {{size}} --out demos",
            "check": "crossview demos demos",
            "index": "crossview index demos --encoder vpt-nano --index cache --out agent",
        },
    ),
    "index": _Series(
        "rows",
        usual_size=300_000,
        small_size=100,
        jobs={"search": f"{_MADE_UP} search"},
        preparation=(f"{_MADE_UP} write-latents --rows {{size}}",),
    ),
    "episode": _Series(
        "steps",
        usual_size=2_000,
        small_size=5,
        jobs={
            "record": f"crossview record {_ENDLESS} --policy random --episodes 1 --out demos",
            "check": "crossview demos demos",
            "index": "crossview index demos --encoder vpt-nano --index cache --out agent",
            "play": f"crossview run {_ENDLESS} --policy nano --out play.mp4",
        },
        proofs={"record": "have {size:,} steps", "play": "after {size} steps"},
    ),
    "report": _Series(
        "episodes",
        usual_size=768,
        small_size=48,
        jobs={"report": f"{_MADE_UP} report --episodes {{size}}"},
    ),
}


@dataclass(frozen=True, kw_only=True)
class Settings(OutputSettings):
    """Measure long jobs at their usual size and at ten times that. It needs Linux."""

    dimension: tuple[Dimension, ...] = get_args(Dimension)
    """What grows. The larger index takes 9 GB of disk while it is measured."""
    small: bool = False
    """Shrink the jobs to a few seconds. That checks them, and measures nothing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.dimension:
            raise ValueError(f"Give --dimension at least one of {', '.join(get_args(Dimension))}.")


@dataclass(frozen=True)
class Measurement:
    job: str
    unit: str
    usual_size: int
    usual: Usage
    tenfold: Usage


def run(settings: Settings, out: Path) -> None:
    """Measure each dimension, writing the results as they grow."""
    file, hardware = out / "scale.json", describe_processor()["name"]
    measured: list[Measurement] = []
    for number, dimension in enumerate(dict.fromkeys(settings.dimension)):
        measured += _measure(_SERIES[dimension], settings.small, out)
        results = {"settings": settings.record(), "hardware": hardware, "measurements": measured}
        write_results(file, results, keep_earlier=number == 0)
    print_table(_table(measured))
    print(f"On {hardware}. Wrote {file}")


def _measure(series: _Series, small: bool, scratch: Path) -> Iterator[Measurement]:
    size = series.small_size if small else series.usual_size
    usual, tenfold = _run(series, size, scratch), _run(series, 10 * size, scratch)
    for job in series.jobs:
        yield Measurement(job, series.unit, size, usual[job], tenfold[job])


def _run(series: _Series, size: int, scratch: Path) -> dict[str, Usage]:
    with tempfile.TemporaryDirectory(dir=scratch.absolute()) as folder:

        def run_job(name: str, line: str) -> Usage:
            print(f"{size:,} {series.unit}: {name}", file=sys.stderr, flush=True)
            command = [sys.executable, "-m", *line.format(size=size).split()]
            usage = measure_usage(command, log := Path(folder, f"{name}.log"))
            if series.proofs.get(name, "").format(size=size) not in (printed := log.read_text()):
                raise ValueError(f"{name} ended short of {size:,} {series.unit}:\n{printed}")
            return usage

        for line in series.preparation:
            run_job("prepare", line)
        return {job: run_job(job, line) for job, line in series.jobs.items()}


def _table(measured: list[Measurement]) -> Table:
    return Table(
        ["job", "usual size", "seconds", "at 10x", "peak MB", "at 10x"],
        [
            [
                each.job,
                f"{each.usual_size:,} {each.unit}",
                *(f"{usage.seconds:,.1f}" for usage in (each.usual, each.tenfold)),
                *(f"{usage.peak_mb:,.0f}" for usage in (each.usual, each.tenfold)),
            ]
            for each in measured
        ],
    )
