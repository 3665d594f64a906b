"""The engines, tasks and policies on offer. The page picks by name, and never gives a path."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from crossview.playing import TEACHER, Game, Player, parse_options
from crossview.ui.folders import Folders
from crossview.ui.messages import MAX_STEPS, Setup
from envwrappers import FIRST_EVALUATION_SEED, EngineUnavailable, engines
from envwrappers.demos.recorder import TASK_OPTIONS
from envwrappers.registry import find_engine
from policies import checkpoints

_CHECKPOINT_DEPTH = 3


class Choices:
    """The command's own game and player come first, and only they take its options."""

    def __init__(self, game: Game, player: Player, folders: Folders) -> None:
        self.folders = folders
        self._game = replace(game, env=find_engine(game.env).name)
        if game.step_limit is not None and not 1 <= game.step_limit <= MAX_STEPS:
            raise ValueError(f"--step-limit is from 1 to {MAX_STEPS:,}, not {game.step_limit}.")
        self._player_name = player.policy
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
            seed=FIRST_EVALUATION_SEED,
            policy=self._player_name,
            step_limit=game.step_limit,
        )

    def game(self, engine: str, task: str, step_limit: int | None = None) -> Game:
        if engine not in self.tasks:
            raise ValueError(f"There is no engine {engine!r}.")
        if task not in self.tasks[engine]:
            raise ValueError(f"{engine} has no task {task!r} here. Offer it with --task.")
        options = self._game.env_options if engine == self._game.env else ()
        return Game(engine, task or None, self._game.resolution, step_limit, options)

    def flagged_step_limit(self, engine: str) -> int | None:
        return self._game.step_limit if engine == self._game.env else None

    def players(self) -> dict[str, Player]:
        """Return the policies by name, looking through the folders afresh."""
        built_in = (*checkpoints.shipped_names(), TEACHER, "random")
        players = {name: Player(name) for name in built_in} | {self._player_name: self._player}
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

    def _tasks_of(self, engine: str) -> list[str]:
        tasks: list[str] = []
        with contextlib.suppress(EngineUnavailable, ImportError):  # Choosing it will say why.
            adapter = engines()[engine].load()
            tasks = [*adapter.interaction_tasks, *adapter.other_tasks]
        if engine == self._game.env:
            if parse_options(self._game.env_options).keys() & set(TASK_OPTIONS):
                tasks = []
            if self._game.task is not None and self._game.task not in tasks:
                tasks.append(self._game.task)
        return tasks or [""]
