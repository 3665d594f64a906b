"""Plays the comparison, and puts its report together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.core.controls import Column
from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import evaluate
from benchmarks.core.journal import journal_in
from benchmarks.core.players import Player
from benchmarks.core.prompted import search_section
from benchmarks.core.report import Report
from benchmarks.experiments.compare.disagreements import disagreements, film_section
from benchmarks.experiments.compare.findings import (
    compare_columns,
    difference_sections,
    measures_to_show,
    return_section,
    spreadsheets,
)
from benchmarks.experiments.compare.settings import Settings
from benchmarks.experiments.compare.trials import columns_of, plan_trials
from policies.rocket1.masks import describe_masks


def run(settings: Settings, out: Path | None = None) -> Report:
    """Play the episodes that the folder lacks, and return the report of all."""
    players = {
        name: Player(source, settings.options_of(name), settings.threads_beside_engine)
        for name, source in settings.columns.items()
    }
    columns, journal = columns_of(settings, players), journal_in(out)
    trials = plan_trials(settings, columns)
    with settings.make_workers() as workers:
        episodes = evaluate(trials, workers, journal)
        if not episodes:
            raise ValueError("None of these seeds has a scene with a fitting target.")
        scenes = disagreements(episodes, [*players])
        films = film_section(scenes, settings.clips, trials, workers, journal)
    families, measures = compare_columns(episodes, columns), measures_to_show(episodes)
    sections = [return_section(episodes)] if "return" in measures else []
    sections += difference_sections(families, measures)
    sections += [search_section(episodes)] if settings.is_prompted else []
    sections += [films] if len(players) > 1 else []
    verdicts = [each.verdict for each in families["policies"] if each.measure in measures]
    verdicts += [] if "return" in measures else ["The return is 1 for a win, so it equals success."]
    record = {name: value for name, value in settings.record().items() if name != "policy"}
    record |= {
        "task": settings.tasks,
        "engine_options": settings.engine_options,
        "checkpoint_sha256": {name: player.checkpoint_sha256 for name, player in players.items()},
        "workers": workers.count,
    }
    played = {episode.condition for episode in episodes}
    return Report(
        f"{' against '.join(players)}, in {settings.profile.game}",
        _caveat(settings, [*players.values()]),
        {name: _meaning(settings, name, x) for name, x in columns.items() if name in played},
        record,
        episodes,
        headlines=[*verdicts, *_left_out(settings, episodes, players)],
        sections=sections,
        files=spreadsheets(episodes, families),
    )


def _meaning(settings: Settings, name: str, column: Column) -> str:
    options = settings.options_of(name) if column.control is None else {}
    pairs = ", ".join(f"{option}={value}" for option, value in options.items())
    return column.meaning + f" Options: {pairs}." * bool(pairs)


def _caveat(settings: Settings, players: Sequence[Player]) -> str:
    lines = ["This compares these checkpoints. Another training run of each may rank otherwise."]
    if settings.engine.load().real_time:
        lines.append("This game does not wait, so a seed repeats its scene and not its episode.")
    if settings.profile.goals == "user":
        lines.append("This engine sets no goal, so the policies saw none.")
    lines += [describe_masks(settings.masks_for(x) or "engine") for x in players if x.needs_masks]
    return " ".join(dict.fromkeys(lines))


def _left_out(
    settings: Settings, episodes: Sequence[Episode], players: Mapping[str, Player]
) -> list[str]:
    played = Counter(x.task for x in episodes if x.condition == next(iter(players)))
    rows = dict.fromkeys(settings.row_of(x, y) for x in settings.tasks for y in settings.viewpoint)
    return [
        f"In {row}, {missing} of {settings.episodes} seeds have no scene, and are left out."
        for row in rows
        if (missing := settings.episodes - played[row])
    ]
