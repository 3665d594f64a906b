"""The engines, tasks and policies on offer. The page picks by name, and never gives a path."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.core.settings import parse_options
from crossview.playing import TEACHER, Game, Player
from crossview.ui.folders import Folders
from crossview.ui.levels import TASKS_IN_A_LEVEL, Levels
from crossview.ui.messages import MAX_STEPS, GameChoice, Setup
from envwrappers import FIRST_EVALUATION_SEED, EngineUnavailable, engines
from envwrappers.registry import engine_name
from envwrappers.runtime.addresses import without_tokens
from envwrappers.runtime.own_code import names_code
from envwrappers.tasks import TASK_OPTIONS
from policies import checkpoints
from policies.registry import ENTRY_POINT_GROUP

_CHECKPOINT_DEPTH = 3
_ENGINE_WITH_LEVELS = "doom"
_OPTIONS_OF_ONE_LEVEL = ("target", "controls")


class Choices:
    """The command's own game and player come first, and only they take its options."""

    def __init__(self, game: Game, player: Player, folders: Folders) -> None:
        self.folders = folders
        self._game = replace(game, env=engine_name(game.env))
        if game.step_limit is not None and not 1 <= game.step_limit <= MAX_STEPS:
            raise ValueError(f"--step-limit is from 1 to {MAX_STEPS:,}, not {game.step_limit}.")
        self._options = parse_options(game.env_options)
        self._scenario = self._map = ""
        self._own_task = game.task if names_code(game.task) else None
        has_level = self._game.env == _ENGINE_WITH_LEVELS and "scenario" in self._options
        if has_level and not self._own_task:
            self._scenario = str(self._options.pop("scenario"))
            self._map = str(self._options.pop("map", ""))
            self._game = replace(self._game, task=self._options.pop("task", game.task or ""))
        self.levels = Levels(folders, self._scenario)
        self._player_name = without_tokens(player.policy)
        is_shipped = player.policy in (TEACHER, "random", *checkpoints.shipped_names())
        if not is_shipped and (path := Path(player.policy).expanduser()).exists():
            player = replace(player, policy=str(path.absolute()))
        self._player = player
        #: The tasks of each engine. An empty name leaves the choice to the engine.
        self.tasks = {name: self._tasks_of(name) for name in engines()}

    @property
    def first_setup(self) -> Setup:
        game = self._game
        return Setup(
            engine=game.env,
            task=self.tasks[game.env][0] if game.task is None else game.task,
            scenario=self._scenario,
            map=self._map,
            seed=FIRST_EVALUATION_SEED,
            policy=self._player_name,
            step_limit=game.step_limit,
        )

    def changed(self, setup: Setup, changes: dict[str, Any]) -> Setup:
        """Apply changes. Another engine or level brings its own first choices with it."""
        new = setup.model_copy(update=changes)
        if new.engine != setup.engine:
            new = new.model_copy(update={"scenario": "", "map": ""} | changes)
        if new.scenario != setup.scenario:
            new = new.model_copy(update={"map": ""} | changes)
        if "task" not in changes:
            tasks = self._tasks_in(new)
            is_other_kind = bool(new.scenario) != bool(setup.scenario)
            if is_other_kind or new.task not in tasks:
                new = new.model_copy(update={"task": tasks[0]})
        return new

    def menus(self, choice: GameChoice) -> dict[str, list[str]]:
        """Return what each of the page's menus offers beside this choice."""
        has_levels = choice.engine == _ENGINE_WITH_LEVELS
        return {
            "engine": list(self.tasks),
            "scenario": ["", *self.levels.scenarios()] if has_levels else [],
            "map": ["", *maps] if len(maps := self.levels.maps(choice.scenario)) > 1 else [],
            "task": self._tasks_in(choice),
            "policy": list(self.players()),
        }

    def game(self, choice: GameChoice, step_limit: int | None) -> Game:
        engine, task = choice.engine, choice.task
        if task not in self._tasks_in(choice):
            raise ValueError(f"{engine} has no task {task!r} here. Offer it with --task.")
        options = dict(self._options) if engine == self._game.env else {}
        if self._own_task not in (None, task):  # They may be its constructor's.
            options = {}
        if choice.scenario != self._scenario:
            options = {k: v for k, v in options.items() if k not in _OPTIONS_OF_ONE_LEVEL}
        if choice.scenario:
            options["scenario"] = self.levels.scenario(choice.scenario)
        if choice.map:
            options["map"] = choice.map
        pairs = tuple(f"{name}={json.dumps(value)}" for name, value in options.items())
        return Game(engine, task or None, self._game.resolution, step_limit, pairs)

    def flagged_step_limit(self, engine: str) -> int | None:
        return self._game.step_limit if engine == self._game.env else None

    def players(self) -> dict[str, Player]:
        """Return the policies by name, looking through the folders afresh."""
        outside = sorted(metadata.entry_points(group=ENTRY_POINT_GROUP).names)
        named = (*checkpoints.shipped_names(), TEACHER, "random", *outside)
        players = {name: Player(name) for name in named} | {self._player_name: self._player}
        for root in self.folders.roots:
            for folder in self._checkpoints_in(root):
                name = self.name_of(folder, root)
                players.setdefault(str(folder) if name in players else name, Player(str(folder)))
        return players

    def player(self, name: str) -> Player:
        if (player := self.players().get(name)) is None:
            raise ValueError(f"There is no policy {name!r} here. Offer its folder with --folders.")
        return player

    def name_of(self, checkpoint: Path, root: Path) -> str:
        is_ours = checkpoint.parent == self.folders.agents
        return checkpoint.name if is_ours else checkpoint.relative_to(root.parent).as_posix()

    def _checkpoints_in(self, root: Path) -> Iterator[Path]:
        for depth in range(_CHECKPOINT_DEPTH + 1):
            for config in sorted(root.glob("*/" * depth + checkpoints.CONFIG_FILE)):
                if root != self.folders.out and config.is_relative_to(self.folders.out):
                    continue
                with contextlib.suppress(checkpoints.CheckpointError, OSError):
                    is_inside = self.folders.hold(*config.parent.iterdir())
                    if is_inside and "policy" in checkpoints.read_config(config.parent):
                        yield config.parent

    def _tasks_in(self, choice: GameChoice) -> list[str]:
        if choice.engine not in self.tasks:
            raise ValueError(f"There is no engine {choice.engine!r}.")
        if choice.scenario and choice.engine != _ENGINE_WITH_LEVELS:
            raise ValueError(f"{choice.engine} plays no Doom level.")
        return list(TASKS_IN_A_LEVEL) if choice.scenario else self.tasks[choice.engine]

    def _tasks_of(self, engine: str) -> list[str]:
        tasks: list[str] = []
        with contextlib.suppress(EngineUnavailable, ImportError):  # Choosing it will say why.
            entry = engines()[engine]
            own, outside = entry.own_tasks(), list(entry.outside_tasks())
            tasks = [*own, *outside] if own or not outside else ["", *outside]
        if engine == self._game.env and not self._scenario:
            if self._options.keys() & set(TASK_OPTIONS) and not self._own_task:
                tasks = []
            if self._game.task is not None and self._game.task not in tasks:
                tasks.append(self._game.task)
        return tasks or [""]
