"""The flags of the soak, and its run."""

from __future__ import annotations

import functools
import sys
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.journal import JOURNAL_FILE, Journal, running_code
from benchmarks.core.results import write_results
from benchmarks.core.settings import (
    EpisodeSettings,
    require_at_least,
    require_known_tasks,
)
from benchmarks.performance.soak.leaks import Gauge, watching_for_leaks
from benchmarks.performance.soak.saboteur import Saboteur
from benchmarks.performance.soak.tally import Tally
from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12
from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.errors import require_positive
from envwrappers.runtime.identity import identity_of
from envwrappers.workers import Workers


@dataclass(frozen=True, kw_only=True)
class Settings(EpisodeSettings):
    """Play Doom while this run's own engines and workers are killed, and check what comes of it."""

    episodes: int = 10_000
    """Episodes in all, shared among the tasks."""
    task: tuple[str, ...] = INTERACTION12
    """The tasks, which the scripted teacher plays."""
    step_limit: int | None = 10
    """Steps in an episode."""
    resolution: tuple[int, int] = (256, 144)
    """Width and height of the frames."""
    workers: int = 2
    """Processes that play."""
    episodes_per_fault: int = 50
    """On average, how many episodes end between one fault and the next."""
    sample: int = 300
    """Episodes that are played again, undisturbed, to compare."""
    patience_s: float = 15.0
    """How long an engine or a worker may be silent before it is replaced."""
    hang_s: float = 300.0
    """The run has hung when no episode ends for this long."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. It also chooses the faults and their moments."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known_tasks("Doom", self.task, INTERACTION12)
        require_at_least(self, workers=2, episodes_per_fault=1, sample=1)
        require_positive(patience_s=self.patience_s, hang_s=self.hang_s)
        if not self.task:
            raise ValueError("Give at least one task.")


class _Witness:
    """The teacher, with a checksum of every frame that it is shown."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._teacher = env.get_wrapper_attr("make_teacher")()

    def reset(self, seed: int | None = None) -> None:
        self._teacher.reset(seed=seed)
        self._checksum = 0

    def act(self, obs: Observation) -> Action:
        self._checksum = zlib.crc32(obs["pov"].tobytes(), self._checksum)
        return self._teacher.act(obs)

    def notes(self, events: Any) -> dict[str, int]:
        return {"frames_crc32": self._checksum}


def run(settings: Settings, out: Path) -> None:
    """Soak, print and write the counts, and exit with an error if any shows a problem."""
    counts = soak(settings, out)
    for name, value in counts.items():
        print(f"{name}: {value}")
    write_results(out / "soak.json", {"settings": settings.record(), **counts})
    if found := {name: value for name, value in counts["problems"].items() if value}:
        sys.exit(f"The soak failed: {found}")


def soak(settings: Settings, out: Path) -> dict[str, Any]:
    """Return the counts, with what went wrong under ``problems``."""
    rules = identity_of(settings.record(), running_code())
    journal, trials = out / JOURNAL_FILE, _trials(settings, rules)
    tally, gauge = Tally.read(out / "tally.json", rules), Gauge()
    with watching_for_leaks() as leaks:
        episodes = _play_under_fire(settings, trials, journal, tally, gauge)
        stride = max(1, settings.episodes // settings.sample)
        # Every episode that lost its engine is compared too: those are the likeliest to differ.
        sample = [e for n, e in enumerate(episodes) if n % stride == 0 or e.crashes]
        calm = evaluate(
            [replace(t, seeds=[e.seed for e in sample if e.task == t.task]) for t in trials]
        )
    pairs = zip(sample, calm, strict=True)
    wanted = Counter((trial.task, seed) for trial in trials for seed in trial.seeds)
    kept = Journal(journal, Episode).read()
    written = Counter((e.task, e.seed) for name, e in kept if name == rules and not e.is_lost)
    returned = Counter((episode.task, episode.seed) for episode in episodes)
    problems = {
        "episodes missing": ((wanted - written) | (wanted - returned)).total(),
        "episodes counted twice": ((written - wanted) | (returned - wanted)).total(),
        "outcomes that differ": sum(_outcome(a) != _outcome(b) for a, b in pairs),
        **leaks,
        **gauge.growth_past_allowance(),
    }
    return {
        "episodes": len(episodes),
        "steps": sum(episode.steps for episode in episodes),
        "seconds": round(tally.seconds),
        "sittings": tally.sittings,
        "faults": dict(tally.faults),
        "engines replaced": sum(len(episode.crashes) for episode in episodes),
        "workers replaced": tally.workers_replaced,
        "longest wait for an episode, s": round(tally.longest_wait_s, 1),
        "compared with an undisturbed run": len(sample),
        "peaks by quarter": gauge.peaks_by_quarter(),
        "problems": problems,
    }


def _play_under_fire(
    settings: Settings, trials: Sequence[Trial], journal: Path, tally: Tally, gauge: Gauge
) -> list[Episode]:
    before, started = tally.model_copy(), time.monotonic()
    tally.sittings += 1

    def take_stock() -> None:
        gauge.read()
        tally.seconds = before.seconds + time.monotonic() - started
        tally.workers_replaced = before.workers_replaced + workers.lost
        tally.write(journal.with_name("tally.json"))

    pace = settings.episodes_per_fault, settings.hang_s, settings.seed + before.sittings
    with (
        Workers(settings.workers, patience_s=settings.patience_s) as workers,
        Saboteur(journal, tally, take_stock, *pace),
    ):
        return evaluate(trials, workers, journal)


def _trials(settings: Settings, identity: str) -> Sequence[Trial]:
    tasks = list(dict.fromkeys(settings.task))
    make_env = functools.partial(
        gym.make,
        "CrossView-Doom-v0",
        resolution=settings.resolution,
        step_limit=settings.step_limit,
        deadline_s=settings.patience_s,
    )
    return [
        Trial(
            "teacher",
            task,
            functools.partial(make_env, task=task),
            _Witness,
            settings.seeds[number :: len(tasks)],
            take_notes=_Witness.notes,
            identity=identity,
        )
        for number, task in enumerate(tasks)
    ]


def _outcome(episode: Episode) -> Episode:
    return replace(episode, seconds=0.0, crashes=())
