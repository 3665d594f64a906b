"""The shipped agents side by side, in the twelve tasks and in unseen levels."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.core.clips import ABOUT_CLIPS
from benchmarks.core.controls import Control, columns_of
from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import evaluate
from benchmarks.core.journal import journal_in
from benchmarks.core.players import Player, network_options
from benchmarks.core.report import Report
from benchmarks.core.scores import score
from benchmarks.core.settings import (
    EpisodeSettings,
    WorkerSettings,
)
from benchmarks.experiments import interaction12
from benchmarks.experiments.worlds import trials as level_trials
from benchmarks.experiments.worlds.catalogue import WORLDS
from benchmarks.experiments.worlds.findings import failure_section, left_out, success_section
from benchmarks.experiments.worlds.run import CAVEAT as WORLDS_CAVEAT
from envwrappers import INTERACTION12
from envwrappers.tasks import Viewpoint, seed_range
from policies import CheckpointError

GENERAL_AGENT, POINTER_AGENT = "small", "nano"

_CONTROLS: tuple[Control, ...] = ("decoy", "mask-only", "random")
_VIEWPOINT: Viewpoint = "side"
_FREEDOOM_SHARE = 6  # Its maps differ more than any task's scenes, so it has as many tasks' worth.
_CAVEAT = (
    "This is a quick look, with few episodes and goals from a side camera. The twelve tasks are "
    "Doom counterparts of the Minecraft Interaction Benchmark's, whose scores do not compare with "
    "the ROCKET-2 paper's. The agents trained on other seeds of those tasks. "
)


@dataclass(frozen=True, kw_only=True)
class Settings(EpisodeSettings, WorkerSettings):
    """Show small and nano side by side, in the twelve tasks and in unseen levels."""

    episodes: int = 4
    """Episodes of each task in each column. Freedoom has six times as many."""
    controls: bool = True
    """Also run the decoy mask, the mask-only script and random play."""


def run(settings: Settings, out: Path) -> Report:
    """Play the episodes that the folder lacks, and return the report of all."""
    players, remarks = _load_players(settings, settings.threads_beside_engine)
    columns = columns_of(players, _CONTROLS if settings.controls else ())
    twelve = interaction12.Settings(**asdict(settings))
    planned = interaction12.plan_trials(twelve, columns, _VIEWPOINT)
    trials = [trial for _, of_column in planned for trial in of_column]
    for world in WORLDS.values():
        share = _FREEDOOM_SHARE if world.name == "freedoom1" else 1
        seeds = seed_range(settings.seed, settings.episodes * share)
        from_the_side = replace(world, viewpoints=(_VIEWPOINT,))
        trials += level_trials.plan_trials(from_the_side, columns, seeds, settings.step_limit)
    with settings.make_workers() as workers:
        episodes = evaluate(trials, workers, journal_in(out))
    in_tasks = [episode for episode in episodes if episode.task in INTERACTION12]
    in_levels = [episode for episode in episodes if episode.task not in INTERACTION12]
    names = [player.source for player in players]
    record = settings.record() | {
        "policy": names,
        "checkpoint_sha256": {player.source: player.checkpoint_sha256 for player in players},
        "workers": workers.count,
    }
    return Report(
        f"The twelve tasks and unseen levels: {' and '.join(names)}",
        _CAVEAT + WORLDS_CAVEAT,
        {column.heading: column.meaning for column in columns},
        record,
        in_tasks,
        headlines=[
            *remarks,
            _headline("In the twelve tasks", in_tasks, names),
            _headline("In unseen levels", in_levels, names),
            *left_out(trials, episodes),
        ],
        sections=[success_section(in_levels, "Unseen levels"), failure_section(in_levels, names)],
        other_episodes=in_levels,
        about_clips=ABOUT_CLIPS,
    )


def _load_players(settings: Settings, threads: int | None) -> tuple[list[Player], list[str]]:
    """Return those that can play, and a line on the one that cannot."""
    options = network_options(settings)
    pointer = Player(POINTER_AGENT, options, threads)
    try:
        return [Player(GENERAL_AGENT, options, threads), pointer], []
    except CheckpointError as error:
        remark = (
            f"{GENERAL_AGENT} could not be loaded, so {POINTER_AGENT} plays alone. It is a pointer "
            f"network for the twelve tasks, and is not made for other levels. {error}"
        )
        print(remark, file=sys.stderr)
        return [pointer], [remark]


def _headline(place: str, episodes: Sequence[Episode], names: Sequence[str]) -> str:
    scores = {name: score([x for x in episodes if x.condition == name]) for name in names}
    wins = (f"{name} wins {each} of {each.counted}" for name, each in scores.items())
    return f"{place}, {', and '.join(wins)}."
