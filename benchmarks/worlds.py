"""Scores policies in Doom levels that they have never seen, beside the controls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from benchmarks.core.clips import ABOUT_CLIPS
from benchmarks.core.controls import CONTROLS, Control, columns_of
from benchmarks.core.flags import require_at_least, workers_or
from benchmarks.core.players import Player, network_options, threads_beside_engine
from benchmarks.core.resumable import run_command
from benchmarks.core.sections import Section
from benchmarks.evaluator import Episode, Trial, evaluate
from benchmarks.experiments.worlds.catalogue import WORLDS, World
from benchmarks.experiments.worlds.findings import (
    failure_section,
    interaction_section,
    left_out,
    return_section,
    success_section,
)
from benchmarks.experiments.worlds.footprint import measure_footprint, speed_section
from benchmarks.experiments.worlds.trials import plan_trials
from benchmarks.report import Report
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.base import DEFAULT_RESOLUTION
from envwrappers.tasks import Viewpoint, seed_range
from envwrappers.workers import Workers
from policies.fast.precision import Precision
from policies.rocket1.masks import describe_masks

CAVEAT = (
    "These levels are played in ViZDoom, where crossview draws each start, target and goal camera, "
    "and judges the episode. The shipped policies never trained on Freedoom Phase 1 or on "
    "ViZDoom's stock scenarios."
)
_OWN_GAME_CAVEAT = (
    "This is the scenario's own game, with only its own buttons at its own rates, and no goal."
)


@dataclass(frozen=True)
class Settings:
    """Score policies in Doom levels that they have never seen. Give --out again to resume."""

    policy: tuple[str, ...] = ("small",)
    """Shipped names, teacher, checkpoints or hub ids. The first also plays the controls."""
    world: tuple[str, ...] = ()
    """Any of freedoom1, basic-hunt, basic-approach and medikit; all by default."""
    scenario: str | None = None
    """Play this in their place: a stock name such as freedoom2, a config, a WAD or a PK3."""
    map: tuple[str, ...] = ()
    """The maps that the episodes are spread over; all of the scenario's by default."""
    task: Literal["any", "approach", "hunt", "use", "own"] = "any"
    """What to do in --scenario. own is its own game, which is scored by its return."""
    target: str | None = None
    """In --scenario, only things of this Doom class."""
    viewpoint: tuple[Viewpoint, ...] = ()
    """Where goals are drawn from; by default each world's own, and side in --scenario."""
    episodes: int = 100
    """Episodes of each row in each column."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. Those from 1000000 up are kept for evaluation."""
    controls: bool = True
    """Also run the controls."""
    control: tuple[Control, ...] = CONTROLS
    """Which controls. Those that do not suit the task or the policy are left out."""
    step_limit: int | None = None
    """Steps in an episode, in place of each scene's own limit."""
    speed_steps: int = 400
    """Steps for which each policy is timed afterwards, on one core; 0 for none."""
    out: Path | None = None
    """The folder for the episodes and the report; a new one under runs/ by default."""
    device: str = "cpu"
    """Where the networks run."""
    precision: Precision = "float32"
    """The networks' precision."""
    guidance: float = 0.0
    """ROCKET-2's classifier-free guidance."""
    workers: int | None = None
    """Processes that play episodes; 2 by default."""
    ray: str | None = None
    """Run the workers on the Ray cluster at this HOST:PORT, or auto; by default all that fit."""

    def __post_init__(self) -> None:
        require_at_least(self, episodes=1, seed=0, step_limit=1, speed_steps=0, workers=1)
        if not self.policy:
            raise ValueError("Give at least one policy.")
        if unknown := [name for name in self.world if name not in WORLDS]:
            raise ValueError(
                f"There is no world {unknown[0]!r}; choose from {', '.join(WORLDS)}, or name a "
                "level with --scenario."
            )
        if self.scenario is not None and self.world:
            raise ValueError("Give --world or --scenario, not both.")
        if self.scenario is None and (self.task != Settings.task or self.target):
            raise ValueError("The worlds have their tasks, so --task and --target need --scenario.")
        if self.map and len(self.worlds) > 1:
            raise ValueError("--map needs --scenario, or a single --world.")
        if self.task == "own" and (self.target or self.viewpoint):
            raise ValueError("A scenario's own game has no goal, so no --target or --viewpoint.")

    @property
    def worlds(self) -> list[World]:
        if self.scenario is None:
            chosen = [WORLDS[name] for name in dict.fromkeys(self.world or WORLDS)]
        else:
            task = None if self.task == "own" else self.task
            name = " ".join(filter(None, (Path(self.scenario).name, task, self.target)))
            chosen = [World(name, self.scenario, task, self.target)]
        viewpoints = tuple(dict.fromkeys(self.viewpoint))
        return [replace(x, maps=self.map, viewpoints=viewpoints or x.viewpoints) for x in chosen]


def run(settings: Settings, journal: Path | None = None) -> Report:
    """Play the episodes and return their report. ``journal`` is as for ``evaluate``."""
    count = workers_or(2, settings.workers, settings.ray)
    threads, options = threads_beside_engine(count, settings.ray), network_options(settings)
    players = [Player(source, options, threads) for source in dict.fromkeys(settings.policy)]
    columns = columns_of(players, settings.control if settings.controls else ())
    seeds = seed_range(settings.seed, settings.episodes)
    trials = [
        trial
        for world in settings.worlds
        for trial in plan_trials(world, columns, seeds, settings.step_limit)
    ]
    with Workers(count, settings.ray, device=settings.device) as workers:
        episodes = evaluate(trials, workers, journal)
    names = [player.source for player in players]
    sections = [
        success_section(episodes),
        return_section(episodes) if settings.task == "own" else interaction_section(episodes),
        failure_section(episodes, names),
    ]
    if settings.speed_steps:
        sections.append(_speed(settings, names, trials, episodes))
    record = {name: value for name, value in asdict(settings).items() if name != "out"} | {
        "worlds": {world.name: asdict(world) for world in settings.worlds},
        "checkpoint_sha256": {player.source: player.checkpoint_sha256 for player in players},
        "resolution": DEFAULT_RESOLUTION,
        "workers": workers.count,
    }
    caveat = _OWN_GAME_CAVEAT if settings.task == "own" else CAVEAT
    if settings.scenario == "freedoom2":
        caveat += " But small trained on Phase 2, so only the maps that it held back are unseen."
    if any(player.needs_masks for player in players):
        caveat += f" {describe_masks('engine')}"
    played = {episode.condition for episode in episodes}
    return Report(
        f"Doom levels: {', '.join(names)}",
        caveat,
        {column.heading: column.meaning for column in columns if column.heading in played},
        record,
        episodes,
        headlines=left_out(trials, episodes),
        sections=sections,
        about_clips=ABOUT_CLIPS,
    )


def _speed(
    settings: Settings, names: Sequence[str], trials: Sequence[Trial], episodes: Sequence[Episode]
) -> Section:
    """Time each player in the scene of the run's first episode."""
    first = episodes[0]
    footprints = {
        trial.condition: measure_footprint(replace(trial, seeds=[first.seed]), settings.speed_steps)
        for trial in trials
        if trial.condition in names and trial.task == first.task and first.seed in trial.seeds
    }
    return speed_section(footprints, first.task)


def _run_in(settings: Settings, out: Path) -> Report:
    return run(settings, out / "episodes.jsonl")


def main(arguments: list[str] | None = None) -> None:
    run_command("worlds", Settings, _run_in, arguments)


if __name__ == "__main__":
    main()
