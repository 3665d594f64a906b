"""Measures a policy's steps a second on one core, engine included, and the memory of both."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import psutil
import torch

from benchmarks.core.evaluator import Trial
from benchmarks.core.results import describe_processor
from benchmarks.core.sections import Section, Table
from envwrappers.rollout import Rollout
from envwrappers.workers import Workers

_WARM_UP_STEPS = 10


@dataclass(frozen=True)
class Footprint:
    """What playing takes. Loading and resets count in the memory, and not in the time.

    Attributes:
        steps_per_second: by the wall clock.
        steps_per_cpu_second: by the time that the core gave to them, which other programs on it
            do not change.
        peak_mb: the resident memory of Python and the engine, each at its highest.
    """

    steps: int
    steps_per_second: float
    steps_per_cpu_second: float
    peak_mb: float


def measure_footprint(trial: Trial, steps: int) -> Footprint:
    """Play the trial's seeds in turn, in a new process that holds nothing else."""
    with Workers(2, threads=1) as workers:  # One would be this process. Only one is started.
        ((_, footprint),) = workers.run("Speed", lambda count: _play(trial, count), [steps])
    return footprint


def speed_section(footprints: Mapping[str, Footprint], task: str) -> Section:
    processor = describe_processor()["name"]
    rows = [
        [name, *(f"{value:,.0f}" for value in asdict(each).values())]
        for name, each in footprints.items()
    ]
    header = ["Player", "Steps", "Steps a second", "Steps a CPU second", "Peak MB"]
    text = (
        f"Each policy alone with its engine in {task}, on one core of {processor}. Resets are not "
        "timed. Real time is 20 steps a second. The memory is Python's and the engine's together."
    )
    data = {name: asdict(each) | {"processor": processor} for name, each in footprints.items()}
    return Section("speed", "Speed on one core", text, [Table(header, rows)], data=data)


def _play(trial: Trial, steps: int) -> Footprint:
    if hasattr(os, "sched_setaffinity"):  # The engine inherits it.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with trial.make_env() as env:
        agent, seeds = trial.make_agent(env), itertools.cycle(trial.seeds)
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        left, seconds, cpu_seconds = _WARM_UP_STEPS + steps, 0.0, 0.0
        while left:
            seed = next(seeds)
            rollout = Rollout(env, seed, trial.reset_options, max_steps=left)
            agent.reset(seed=seed)
            processes = _own_processes()
            while not rollout.done:
                started, cpu_started = time.perf_counter(), _cpu_seconds(processes)
                rollout.step(agent.act(rollout.obs))
                if left <= steps:
                    cpu_seconds += _cpu_seconds(processes) - cpu_started
                    seconds += time.perf_counter() - started
                left -= 1
        peak_bytes = sum(map(_peak_bytes, _own_processes()))
    return Footprint(steps, steps / seconds, steps / cpu_seconds, peak_bytes / 1e6)


def _own_processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """The first is this one, whose own clock is finer."""
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in processes[1:])


def _peak_bytes(process: psutil.Process) -> int:
    with contextlib.suppress(OSError):  # Only Linux keeps the peak.
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return process.memory_info().rss
