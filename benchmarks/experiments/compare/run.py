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
from benchmarks.experiments.compare.trials import columns_of, game_of, own_flags, plan_trials
from benchmarks.experiments.interaction12 import heading, prompted_condition


def run(settings: Settings, out: Path | None = None) -> Report:
    """Play the episodes that the folder lacks, and return the report of all."""
    players = {
        name: Player(source, settings.options_of(name), settings.threads_beside_engine)
        for name, source in settings.columns.items()
    }
    settings.baselines.require_used(*(player.policy for player in players.values()))
    columns, journal = columns_of(settings, players), journal_in(out)
    trials = plan_trials(settings, columns)
    with settings.make_workers() as workers:
        episodes = evaluate(trials, workers, journal)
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
        "guidance": {name: getattr(x.policy, "guidance", None) for name, x in players.items()},
        "workers": workers.count,
    }
    played = {episode.condition for episode in episodes}
    return Report(
        f"{' against '.join(players)}, in {settings.profile.game}",
        _caveat(settings),
        {name: _meaning(settings, columns, name) for name in columns if name in played},
        record,
        episodes,
        headlines=[*verdicts, *_left_out(settings, episodes, players)],
        sections=sections,
        files=spreadsheets(episodes, families),
    )


def _meaning(settings: Settings, columns: Mapping[str, Column], name: str) -> str:
    """Say all that a column's player was given, since the columns need not be given the same."""
    column, player = columns[name], columns[name].player
    if column.control:
        return column.meaning
    flags, _ = next(settings.games(settings.tasks[0]))
    game = game_of(flags | own_flags(settings, columns, name), player)
    lines = [prompted_condition(game) if game.searches_for(column) else column.meaning]
    if told := settings.baselines.describe(player.policy):
        lines += [told, f"Its guidance is {getattr(player.policy, 'guidance', 0):g}."]
    if masks := game.masks_for(player):
        lines.append(game.describe_masks(masks))
    if pairs := ", ".join(f"{key}={value}" for key, value in settings.options_of(name).items()):
        lines.append(f"Options: {pairs}.")
    return " ".join(lines)


def _caveat(settings: Settings) -> str:
    lines = ["This compares these checkpoints. Another training run of each may rank otherwise."]
    lines += [heading(settings)[1]] if settings.scenario is None else []
    if settings.engine.load().real_time:
        lines.append("This game does not wait, so a seed repeats its scene and not its episode.")
    if settings.profile.goals == "user":
        lines.append("This engine sets no goal, so the policies saw none.")
    return " ".join(filter(None, lines))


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
