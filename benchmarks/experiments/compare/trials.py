"""Who plays what. Each cell is planned as ``crossview benchmark`` would plan it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from benchmarks.core.controls import Column
from benchmarks.core.evaluator import Trial
from benchmarks.core.players import Player
from benchmarks.core.prompted import note_searches
from benchmarks.experiments import interaction12
from benchmarks.experiments.compare.settings import Settings
from envwrappers.errors import SceneSkipped
from envwrappers.runtime.identity import identity_of


def columns_of(settings: Settings, players: Mapping[str, Player]) -> dict[str, Column]:
    """Return the policies' columns, then each one's controls, and then the blind controls."""
    columns = {name: Column(player) for name, player in players.items()}
    controls = dict.fromkeys(settings.control if settings.controls else ())
    cells = [(name, Column(x, control)) for control in controls for name, x in players.items()]
    has_random = any(player.source == "random" for player in players.values())
    for name, column in sorted(cells, key=lambda cell: cell[1].is_blind):
        if column.is_blind:
            is_played = has_random and column.control == "random"
            if is_played or any(each.control == column.control for each in columns.values()):
                continue
        elif column.player.source == "random":
            continue
        heading = column.heading if column.is_blind else f"{name}, {column.heading}"
        if heading in columns:
            raise ValueError(f"{heading!r} is a control's column. Choose another with --names.")
        columns[heading] = column
    return columns


def game_of(flags: Mapping[str, Any], player: Player) -> interaction12.Settings:
    """Return the benchmark that one player plays, without the flags that are for the others."""
    unused = () if player.needs_masks else ("rocket1", "tracking")
    return interaction12.Settings(**{name: x for name, x in flags.items() if name not in unused})


def own_flags(settings: Settings, columns: Mapping[str, Column], name: str) -> dict[str, Any]:
    """Return the search flags of a column's policy, which hold in its controls too."""
    owner = next(x for x in settings.columns if columns[x].player is columns[name].player)
    return settings.search_flags_of(owner)


def plan_trials(settings: Settings, columns: Mapping[str, Column]) -> list[Trial]:
    """Return the cells that suit, column by column."""
    if not any(column.player.needs_masks for column in columns.values()):
        settings.masks_for(next(iter(columns.values())).player)  # It refuses unused flags.
    viewpoints = dict.fromkeys(settings.viewpoint) if settings.takes("viewpoint") else [None]
    games = [(task, *game) for task in settings.tasks for game in settings.games(task)]
    trials, skipped = [], None
    for number, (name, column) in enumerate(columns.items()):
        # Twins are played apart, also on resuming: in real time, their episodes differ.
        twins = sum(_are_twins(column, other) for other in [*columns.values()][:number])
        own = own_flags(settings, columns, name)
        for (task, flags, seeds), viewpoint in itertools.product(games, viewpoints):
            try:
                trials += [
                    replace(
                        trial,
                        condition=name,
                        task=settings.row_of(task, viewpoint),
                        seeds=seeds,
                        clip=False,
                        identity=identity_of(trial.identity, twins),
                    )
                    for trial in _cell(flags | own, column, viewpoint)
                ]
            except SceneSkipped as reason:
                skipped = reason
    if not trials:
        raise ValueError(f"There is nothing to play. {skipped}")
    return trials


def _are_twins(one: Column, other: Column) -> bool:
    return (one.control, one.player.identity) == (other.control, other.player.identity)


def _cell(flags: Mapping[str, Any], column: Column, viewpoint: str | None) -> Iterator[Trial]:
    game = game_of(flags, column.player)
    notes = note_searches if game.is_prompted and not column.is_blind else None
    for _, cells in interaction12.plan_trials(game, [column], viewpoint):
        yield from (replace(cell, take_notes=cell.take_notes or notes) for cell in cells)
