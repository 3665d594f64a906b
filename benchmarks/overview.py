"""``crossview benchmark``: the shipped agents side by side, or else one on the twelve tasks."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from benchmarks import interaction12, worlds
from benchmarks.core.clips import ABOUT_CLIPS
from benchmarks.core.controls import Control, columns_of
from benchmarks.core.flags import require_at_least, workers_or
from benchmarks.core.players import Player, network_options, threads_beside_engine
from benchmarks.core.resumable import run_command
from benchmarks.core.scores import score
from benchmarks.evaluator import Episode, evaluate
from benchmarks.experiments.worlds import trials as level_trials
from benchmarks.experiments.worlds.catalogue import WORLDS
from benchmarks.experiments.worlds.findings import failure_section, left_out, success_section
from benchmarks.report import Report
from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12
from envwrappers.tasks import Viewpoint, seed_range
from envwrappers.workers import Workers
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


@dataclass(frozen=True)
class Settings:
    """Show small and nano side by side, in the twelve tasks and in unseen levels."""

    episodes: int = 4
    """Episodes of each task in each column. Freedoom has six times as many."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. Those from 1000000 up are kept for evaluation."""
    out: Path | None = None
    """The folder for the report; a new one under runs/ by default. Name it again to resume."""
    controls: bool = True
    """Also run the decoy mask, the mask-only script and random play."""
    step_limit: int | None = None
    """Steps in an episode, in place of each task's own limit."""
    device: str = "cpu"
    """Where the networks run."""
    workers: int | None = None
    """Processes that play episodes; 2 by default."""
    ray: str | None = None
    """Run the workers on the Ray cluster at this HOST:PORT, or auto; by default all that fit."""

    def __post_init__(self) -> None:
        require_at_least(self, episodes=1, seed=0, step_limit=1, workers=1)


def run(settings: Settings, out: Path) -> Report:
    """Play the episodes that the folder lacks, and return the report of all."""
    count = workers_or(2, settings.workers, settings.ray)
    players, remarks = _load_players(settings, threads_beside_engine(count, settings.ray))
    columns = columns_of(players, _CONTROLS if settings.controls else ())
    twelve = interaction12.Settings(**asdict(settings))
    planned = interaction12.plan_trials(twelve, columns, _VIEWPOINT)
    trials = [trial for _, of_column in planned for trial in of_column]
    for world in WORLDS.values():
        share = _FREEDOOM_SHARE if world.name == "freedoom1" else 1
        seeds = seed_range(settings.seed, settings.episodes * share)
        from_the_side = replace(world, viewpoints=(_VIEWPOINT,))
        trials += level_trials.plan_trials(from_the_side, columns, seeds, settings.step_limit)
    with Workers(count, settings.ray, device=settings.device) as workers:
        episodes = evaluate(trials, workers, out / "episodes.jsonl")
    in_tasks = [episode for episode in episodes if episode.task in INTERACTION12]
    in_levels = [episode for episode in episodes if episode.task not in INTERACTION12]
    names = [player.source for player in players]
    record = {name: value for name, value in asdict(settings).items() if name != "out"} | {
        "policy": names,
        "checkpoint_sha256": {player.source: player.checkpoint_sha256 for player in players},
        "workers": workers.count,
    }
    return Report(
        f"The twelve tasks and unseen levels: {' and '.join(names)}",
        _CAVEAT + worlds.CAVEAT,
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


def main(arguments: list[str] | None = None, *, program: str | None = None) -> None:
    """Any flag that ``Settings`` lacks, such as ``--policy``, asks for the twelve tasks alone."""
    arguments = sys.argv[1:] if arguments is None else arguments
    own = ["--" + each.name.replace("_", "-") for each in fields(Settings)] + ["--no-controls"]
    flags = {x.partition("=")[0].replace("_", "-") for x in arguments if x.startswith("--")}
    if asks_for_help := "--help" in flags or "-h" in arguments:
        print(
            f"{Settings.__doc__} That takes about five minutes, and these flags: "
            f"{', '.join(own)}.\nWith any other, such as --policy, this is the command:\n"
        )
    if asks_for_help or flags - set(own):
        interaction12.main(arguments, program=program)
    else:
        run_command("benchmark", Settings, run, arguments, program)


if __name__ == "__main__":
    main()
