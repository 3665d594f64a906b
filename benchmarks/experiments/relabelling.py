"""Measures relabelled masks against Doom's exact ones, on the scripted teachers' play."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import tyro

import policies
from benchmarks.core.journal import running_code
from benchmarks.core.players import Player
from benchmarks.core.scores import students_interval
from benchmarks.core.settings import EngineSettings, WorkerSettings, require_at_least
from benchmarks.experiments.tuning import ReportSizes, before_and_after
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.demos import Demo, record_episodes
from envwrappers.doom.practice import practice_world
from policies.checkpoints import as_source
from policies.fast.precision import MixedPrecision
from policies.relabelling import RelabelSettings, relabel
from policies.relabelling.origin import Origin

_BRIEF_TUNING = policies.TuningSettings(
    pointing_rounds=3, acting_rounds=2, updates_per_round=40, rehearsal=("maps",)
)


@dataclass(frozen=True, kw_only=True)
class Settings(EngineSettings, WorkerSettings):
    """Record, relabel and print each task's mean IoU. Run it again to resume."""

    relabelling: tyro.conf.OmitArgPrefixes[RelabelSettings] = RelabelSettings()
    episodes: int = 1
    """Episodes of each task."""
    precision: MixedPrecision = "float32"
    """What SAM 2 computes in."""
    out: Path | None = Path("runs/relabelling")
    """The folder for the recordings, the clips and the contact sheet."""
    workers: int | None = None
    """Processes that share the work; 1 by default."""
    scenario: str | None = None
    """Play in this Doom level, with a --task such as any."""
    map: str | None = None
    """One of the scenario's maps."""
    agent_episodes: int = 0
    """Also fine-tune on SAM 2's masks and on exact ones, and score each in so many episodes."""
    tuning: policies.TuningSettings = _BRIEF_TUNING

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, agent_episodes=0)
        if self.agent_episodes and self.seeds[-1] >= FIRST_EVALUATION_SEED:
            raise ValueError("The agents learn from these episodes, so give a --seed such as 0.")

    @property
    def engine_options(self) -> dict[str, Any]:
        level = {"scenario": self.scenario, "map": self.map} if self.scenario else {}
        return super().engine_options | level

    @property
    def usual_tasks(self) -> Sequence[str]:
        return ("any",) if self.scenario else super().usual_tasks

    @property
    def usual_workers(self) -> int:
        return 1  # Each holds a SAM 2.


def run(settings: Settings, out: Path) -> None:
    """Record and relabel what the folder lacks, and print the table."""
    games = {task: settings.env_factory(task, target_mask=True) for task in settings.tasks}
    out = out / running_code()  # What other code made stays in a folder of its own.
    play = out / "recordings"
    with settings.make_workers() as workers:
        demos = {
            task: record_episodes(
                make_env,
                lambda env: env.get_wrapper_attr("make_teacher")(),
                settings.seeds,
                play,
                workers=workers,
            )
            for task, make_env in games.items()
        }
        made = relabel(
            play,
            out / "clips",
            settings.relabelling,
            device=settings.device,
            precision=settings.precision,
            workers=workers,
        )

    scores = {task: [episode_ious(x, made.clips) for x in each] for task, each in demos.items()}
    print("| Task | Episodes | Masks | Mean IoU |\n| --- | --- | --- | --- |")
    for task, ious in scores.items():
        print(_row(f"`{task}`", ious))
    everything = [each for ious in scores.values() for each in ious]
    print(_row("All", everything))
    if len(everything) > 1:
        # The episode is the unit, since its frames fail together.
        low, high = students_interval([_episode_mean(each) for each in everything])
        print(f"\n95% interval of the mean: {low:.2f} to {high:.2f}")
    if 0 < len(kept := [each for each in everything if each]) < len(everything):
        mean = fmean(fmean(each) for each in kept)
        print(f"{len(everything) - len(kept)} gave no clip, and count as 0. The rest: {mean:.2f}")
    print(f"Check the masks in {made.contact_sheet}")
    if settings.agent_episodes:
        _score_agents(settings, {"SAM 2": out / "clips", "exact": play}, out)


def _score_agents(settings: Settings, folders: Mapping[str, Path], out: Path) -> None:
    """Fine-tune on each folder alike, and play both agents and their start on the same seeds."""
    players, options = {}, {"device": settings.device}
    players["start"] = Player(settings.tuning.checkpoint, options)
    for name, folder in folders.items():
        tuned = policies.tune_rocket2(
            [],
            practice_world,
            out / f"on-{folder.name}",
            settings.tuning,
            settings.device,
            [folder],
        )
        players[name] = Player(as_source(tuned), options)
    rows = {task: [settings.env_factory(task)] for task in settings.tasks}
    sizes = ReportSizes(settings.agent_episodes, decoy_episodes=0, old_episodes=0)
    with settings.make_workers() as workers:
        before_and_after(players, rows, sizes, workers, out / "agents").publish(out / "agents")


def _row(name: str, episodes: list[list[float]]) -> str:
    mean = fmean(_episode_mean(each) for each in episodes)
    return f"| {name} | {len(episodes)} | {sum(len(each) for each in episodes)} | {mean:.2f} |"


def _episode_mean(ious: list[float]) -> float:
    return fmean(ious or [0])  # An episode that gave no clip is a failure.


def episode_ious(demo: Demo, clips: list[Demo]) -> list[float]:
    """Score each of an episode's tracked frames, except where both masks are empty."""
    exact = [note.info["target_mask"] for note in demo.annotations()]
    pairs = [
        (note.info["target_mask"], exact[origin.first_step + note.index])
        for clip in clips
        if (origin := Origin.of(clip)).source == demo.name
        for note in clip.annotations()
        if "target_mask" in note.info
    ]
    return [float(np.sum(a & b) / union) for a, b in pairs if (union := np.sum(a | b))]
