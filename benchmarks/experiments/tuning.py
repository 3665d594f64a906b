"""Scores a fine-tuned policy beside its start: in the new games, on their decoys, in the old."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from benchmarks.core.controls import Column, Control, Controlled
from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.journal import journal_in
from benchmarks.core.paired import Measure, paired_difference
from benchmarks.core.players import Player
from benchmarks.core.report import Report
from benchmarks.core.scores import score
from benchmarks.core.sections import Section, Table
from benchmarks.core.settings import require_at_least
from benchmarks.experiments.compare.findings import Comparison
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.doom.practice import HELD_BACK_MAPS
from envwrappers.registry import EnvFactory
from envwrappers.tasks import INTERACTION12, seed_range
from envwrappers.workers import Workers

OLD_TASKS = "old tasks"

_TWELVE, _MAPS = "old: the twelve tasks", "old: Freedoom 2 maps"
_CAVEAT = (
    "A policy that follows the mask scores near 0 on the decoy. The old maps are the five that no "
    "training or rehearsal plays."
)

#: By a row's name, the games that share its episodes, such as a level's maps.
Rows = Mapping[str, Sequence[EnvFactory]]


@dataclass(frozen=True)
class ReportSizes:
    """Each policy plays these after the training, on evaluation seeds."""

    episodes: int = 48
    """The report's episodes in each new task. With 0 there is no report."""
    decoy_episodes: int = 24
    """Its episodes there with a look-alike masked, where the task has one."""
    old_episodes: int = 96
    """Its episodes of the old tasks: half in the twelve, and half in Freedoom Phase 2."""

    def __post_init__(self) -> None:
        require_at_least(self, episodes=0, decoy_episodes=0, old_episodes=0)
        seed_range(FIRST_EVALUATION_SEED, max(1, *asdict(self).values()))


@dataclass(frozen=True)
class _Game:
    """Equal ones share their engine."""

    factory: EnvFactory

    def __call__(self) -> gym.Env[Any, Any]:
        return Controlled(self.factory())


def before_and_after(
    players: Mapping[str, Player], rows: Rows, sizes: ReportSizes, workers: Workers, out: Path
) -> Report:
    """Play the episodes that the folder lacks. The first player is the one that was tuned from."""
    out.mkdir(parents=True, exist_ok=True)
    episodes = evaluate([*_trials(players, rows, sizes)], workers, journal_in(out))
    settings = asdict(sizes) | {
        "games": {name: [dict(x.options) for x in games] for name, games in rows.items()},
        "checkpoint_sha256": {name: player.checkpoint_sha256 for name, player in players.items()},
    }
    return Report(
        "Before and after fine-tuning",
        _CAVEAT,
        {name: f"{player.source}." for name, player in players.items()},
        settings,
        [each for each in episodes if each.task in rows],
        sections=[change_section(episodes, [*players])],
        other_episodes=[each for each in episodes if each.task not in rows],
    )


def taught_in(rows: Rows) -> frozenset[str]:
    """Return which of the twelve tasks and Phase 2's maps these are, and so no longer old ones."""
    games = [x for row in rows.values() for x in row if x.engine.name == "doom"]
    names = {x.task for x in games if x.task in INTERACTION12 and not x.outside_task}
    phase2 = [x.options for x in games if x.options.get("scenario") == "freedoom2"]
    return frozenset({*map(str, names), *(str(x.get("map", "MAP01")).upper() for x in phase2)})


def _trials(players: Mapping[str, Player], rows: Rows, sizes: ReportSizes) -> Iterator[Trial]:
    def dealt(
        row: str, games: Sequence[EnvFactory], seeds: range, control: Control | None = None
    ) -> Iterator[Trial]:
        for number, game in enumerate(games[: len(seeds)]):
            for name, player in players.items():
                trial = Column(player, control).trial(
                    row, _Game(game), seeds[number :: len(games)], body=None, rules=game.identity
                )
                yield replace(trial, condition=name, clip=False)

    def first(count: int) -> range:
        return range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + count)

    for row, games in rows.items():
        yield from dealt(row, games, first(sizes.episodes))
        with games[0]() as env:
            has_decoy = "decoy" in env.get_wrapper_attr("reset_options")
        yield from dealt(f"{row}, decoy", games, first(has_decoy * sizes.decoy_episodes), "decoy")
    phase2 = EnvFactory.of("doom", "any").with_options({"scenario": "freedoom2"})
    seeds, taught = first(sizes.old_episodes), taught_in(rows)
    tasks, maps = ([x for x in old if x not in taught] for old in (INTERACTION12, HELD_BACK_MAPS))
    yield from dealt(_TWELVE, [EnvFactory.of("doom", x) for x in tasks], seeds[::2])
    yield from dealt(_MAPS, [phase2.with_options({"map": x}) for x in maps], seeds[1::2])


def change_section(episodes: Sequence[Episode], names: Sequence[str]) -> Section:
    """Return each row's scores, and each later player's paired difference from the first."""
    rows: dict[str, list[Episode]] = {}
    for episode in episodes:
        rows.setdefault(episode.task, []).append(episode)
    if old := [each for each in episodes if each.task in (_TWELVE, _MAPS)]:
        rows[OLD_TASKS] = old
    lines, data = [], {}
    for row, played in rows.items():
        start, *tuned = cells = [[x for x in played if x.condition == name] for name in names]
        scores = [*map(score, cells)]
        measure: Measure = "return" if scores[0].lacks_judge else "success"
        gaps = [paired_difference(each, start, measure) for each in tuned]
        texts = [
            Comparison("", "", row, measure, x, x.p_value).gap_text if x else "-" for x in gaps
        ]
        lines.append([row, str(scores[0].counted), *map(str, scores), *texts])
        data[row] = {
            "scores": dict(zip(names, map(asdict, scores), strict=True)),
            "changes": {x: y and asdict(y) for x, y in zip(names[1:], gaps, strict=True)},
        }
    changes = ["change"] if len(names) == 2 else [f"change, {name}" for name in names[1:]]
    text = "Success, and its change in points on the same seeds, each with its 95% interval."
    table = Table(["", "episodes", *names, *changes], lines)
    return Section("changes", "What changed", text, [table], data=data)
