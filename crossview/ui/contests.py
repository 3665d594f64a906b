"""Records agents in the background, so that there are pairs to judge."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from crossview.playing import Game, Player
from crossview.ui.agent import PageAgent, objects_in
from crossview.ui.choices import Choices
from crossview.ui.folders import file_name
from crossview.ui.messages import Contest
from crossview.ui.session import explain
from envwrappers import CrossViewEnv
from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.demos import record_episodes
from policies import Policy

_TARGET = 1


class _Stopped(Exception):
    pass


class Contests:
    """One runs at a time, in an engine of its own."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._progress: dict[str, Any] = {"running": False, "done": 0, "total": 0, "problem": None}

    @property
    def progress(self) -> dict[str, Any]:
        """How far the latest has got."""
        return dict(self._progress)

    def start(self, contest: Contest) -> None:
        """Episodes that are already there count."""
        step_limit = self._choices.flagged_step_limit(contest.engine)
        game = self._choices.game(contest.engine, contest.task, step_limit)
        players = {name: self._choices.player(name) for name in contest.agents}
        seeds = range(contest.first_seed, contest.first_seed + contest.seeds)
        with self._lock:
            if self._progress["running"]:
                raise ValueError("Episodes are still being recorded. Wait, or stop those first.")
            total = len(players) * len(seeds)
            self._progress = {"running": True, "done": 0, "total": total, "problem": None}
            self._stopping.clear()
            self._thread = threading.Thread(
                target=self._record_all, args=(game, players, seeds), daemon=True
            )
            self._thread.start()

    def stop(self) -> None:
        """Stop at the next step. Finished episodes stay."""
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join()

    def _record_all(self, game: Game, players: dict[str, Player], seeds: range) -> None:
        try:
            # If the second cannot be loaded, nobody should first wait for the other's episodes.
            policies = {name: player.load() for name, player in players.items()}
            for name, player in players.items():
                self._record(game, name, player, policies[name], seeds)
        except _Stopped:
            pass
        except Exception as error:
            self._progress["problem"] = explain(error)
        finally:
            self._progress["running"] = False

    def _record(
        self, game: Game, name: str, player: Player, policy: Policy | None, seeds: range
    ) -> None:
        details = player.details(policy) | {"agent": name}
        done_before = self._progress["done"]

        def count_episode() -> None:
            self._progress["done"] += 1

        env = _Watched(game.make(), self._stopping, count_episode)
        record_episodes(
            lambda: env,
            lambda _: _Contestant(policy, env),
            seeds,
            self._choices.folders.episodes / file_name(game.env, game.task or "") / file_name(name),
            lossless=False,
            details=details,
        )
        self._progress["done"] = done_before + len(seeds)


class _Watched(gym.Wrapper):
    def __init__(
        self, env: gym.Env[Any, Any], stopping: threading.Event, on_end: Callable[[], None]
    ) -> None:
        super().__init__(env)
        self._stopping, self._on_end = stopping, on_end
        self.info: Info = {}

    def reset(self, **options: Any) -> tuple[Observation, Info]:
        obs, self.info = self.env.reset(**options)
        return obs, self.info

    def step(self, action: Action) -> Any:
        if self._stopping.is_set():
            raise _Stopped
        result = _, _, terminated, truncated, self.info = self.env.step(action)
        if terminated or truncated:
            self._on_end()
        return result


class _Contestant:
    """Sees what it would in the Steer tab, while the recording keeps the task's own goal."""

    def __init__(self, policy: Policy | None, env: _Watched) -> None:
        assert isinstance(env.unwrapped, CrossViewEnv)
        self._env, self._adapter = env, env.unwrapped
        self._agent = PageAgent(policy, env)

    def reset(self, seed: int | None = None) -> None:
        self._agent.reset(seed=seed)

    def act(self, obs: Observation) -> Action:
        return self._agent.act(obs, objects_in(self._adapter, self._env.info), _TARGET)
