"""Records agents in the background, so that there are pairs to judge."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from crossview.playing import Game, Player
from crossview.ui import pairs
from crossview.ui.agent import PageAgent, objects_in
from crossview.ui.choices import Choices
from crossview.ui.folders import file_name
from crossview.ui.messages import MAX_SEED, Match
from crossview.ui.session import explain
from crossview.ui.votes import agent_key
from envwrappers import CrossViewEnv
from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.demos import Demo, RecordDemos, record_episodes

_SAME_AGENT = "A pair needs two different agents."


class _Stopped(Exception):
    pass


class MatchRecorder:
    """One runs at a time, in an engine of its own."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._progress = _no_progress()

    @property
    def progress(self) -> dict[str, Any]:
        """How many episodes the latest has recorded, and at its end how many pairs it added."""
        return dict(self._progress)

    def start(self, match: Match) -> None:
        """Record new pairs, passing over the seeds on which these agents have met."""
        game = self._choices.game(match, self._choices.flagged_step_limit(match.engine))
        players = {name: self._choices.player(name) for name in match.agents}
        if len(players) < len(match.agents):
            raise ValueError(_SAME_AGENT)
        with self._lock:
            if self._progress["running"]:
                raise ValueError("Episodes are still being recorded. Wait, or stop those first.")
            total = len(players) * match.seeds
            self._progress = _no_progress() | {"running": True, "total": total}
            self._stopping.clear()
            self._thread = threading.Thread(
                target=self._run, args=(match, game, players), daemon=True
            )
            self._thread.start()

    def stop(self) -> None:
        """Stop at the next step. Finished episodes stay."""
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join()

    def _run(self, match: Match, game: Game, players: dict[str, Player]) -> None:
        folders = self._choices.folders
        try:
            before = list(folders.demos_to_judge())
            try:
                self._record(match, game, players, before)
            finally:
                after = pairs.find_pairs(folders.demos_to_judge())
                self._progress["added"] = len(after) - len(pairs.find_pairs(before))
        except _Stopped:
            pass
        except Exception as error:
            self._progress["problem"] = explain(error)
        finally:
            self._progress["running"] = False

    def _record(
        self, match: Match, game: Game, players: dict[str, Player], recorded: list[Demo]
    ) -> None:
        # If the second cannot play, nobody should first wait for the other's episodes.
        policies = {name: player.load() for name, player in players.items()}
        folder = self._choices.folders.episodes / file_name(game.env, match.full_task)
        with game.make() as engine:
            env = _Watched(engine, self._stopping)
            agents = [
                _MatchAgent(
                    PageAgent(policy, env),
                    env,
                    folder / file_name(name),
                    players[name].details(policy) | {"agent": name},
                )
                for name, policy in policies.items()
            ]
            if len({each.key for each in agents}) < len(agents):
                raise ValueError(_SAME_AGENT)
            wanted = _missing(agents, match.first_seed, recorded)
            turns = [*itertools.chain(*itertools.islice(wanted, match.seeds))]
            self._progress["total"] = len(turns)
            for agent, seed in turns:
                agent.record(seed)
                self._progress["done"] += 1


def _no_progress() -> dict[str, Any]:
    return {"running": False, "done": 0, "total": 0, "added": 0, "problem": None}


def _missing(
    agents: list[_MatchAgent], first_seed: int, recorded: list[Demo]
) -> Iterator[list[tuple[_MatchAgent, int]]]:
    """Yield each seed's missing episodes together, so that a stop leaves whole pairs."""
    first = agents[0]
    game = RecordDemos(first.env, first.folder).description
    keys = {each.key for each in agents}
    theirs = [x for x in recorded if pairs.can_be_judged(x) and _key_of(x) in keys]
    met = {pairs.scene_of(pair.demos[0].metadata) for pair in pairs.find_pairs(theirs)}
    played = {
        (pairs.scene_of(demo.metadata), _key_of(demo))
        for demo in theirs
        if pairs.step_limit_of(demo.metadata) == pairs.step_limit_of(game)
    }
    for seed in range(first_seed, MAX_SEED + 1):
        scene = pairs.scene_of({**game, "seed": seed})
        missing = [(each, seed) for each in agents if (scene, each.key) not in played]
        if missing and scene not in met:
            yield missing


def _key_of(demo: Demo) -> str:
    return agent_key(pairs.agent_of(demo))


class _Watched(gym.Wrapper):
    """Stops when it is told to, and keeps one engine running through all the episodes."""

    def __init__(self, env: gym.Env[Any, Any], stopping: threading.Event) -> None:
        super().__init__(env)
        self._stopping = stopping
        self.info: Info = {}

    def reset(self, **options: Any) -> tuple[Observation, Info]:
        obs, self.info = self.env.reset(**options)
        return obs, self.info

    def step(self, action: Action) -> Any:
        if self._stopping.is_set():
            raise _Stopped
        result = *_, self.info = self.env.step(action)
        return result

    def close(self) -> None:
        pass


@dataclass
class _MatchAgent:
    """Sees what it would in the Steer tab, while the recording keeps the task's own goal."""

    agent: PageAgent
    env: _Watched
    folder: Path
    details: dict[str, object]

    @property
    def key(self) -> str:
        return agent_key(pairs.agent_named(self.details))

    def record(self, seed: int) -> None:
        options: dict[str, Any] = {"lossless": False, "details": self.details}
        record_episodes(lambda: self.env, lambda _: self, [seed], self.folder, **options)

    def reset(self, seed: int | None = None) -> None:
        self.agent.reset(seed=seed)

    def act(self, obs: Observation) -> Action:
        adapter = self.env.unwrapped
        assert isinstance(adapter, CrossViewEnv)
        return self.agent.act(obs, objects_in(adapter, self.env.info), adapter.target_number)
