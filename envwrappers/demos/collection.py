"""Records an agent over a list of seeds."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from envwrappers.base import Agent
from envwrappers.demos.demo import METADATA_SUFFIX, Demo
from envwrappers.demos.drafts import episode_name, holding_name
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.demos.folders import read_metadata, scan
from envwrappers.demos.recorder import RecordDemos, default_options
from envwrappers.demos.survey import is_whole
from envwrappers.errors import ATTEMPTS_PER_EPISODE, EngineCrashed, SceneSkipped
from envwrappers.rollout import leave_out, play
from envwrappers.runtime.outputs import numbered
from envwrappers.runtime.progress import track
from envwrappers.runtime.workers import Work
from envwrappers.workers import Workers

Env = gym.Env[Any, Any]


def record_episodes(
    make_env: Callable[[], Env],
    make_agent: Callable[[Env], Agent],
    seeds: Iterable[int],
    folder: str | Path,
    *,
    lossless: bool = True,
    details: Mapping[str, Any] | None = None,
    agents_view: Callable[[Env], Env] = lambda env: env,
    workers: int | Workers = 1,
) -> list[Demo]:
    """Return a demonstration for each seed that has a scene, recording those that the folder lacks.

    An episode counts as recorded when it is complete and has the same seed, engine, task,
    resolution, engine options, level files and agent. If it is damaged, or is lossy and should not
    be, it is recorded again and then moves to ``.replaced/``. One that the engine crashes in is
    tried three times. Calls that record into one folder at once share the seeds.

    Args:
        lossless: see ``RecordDemos``.
        details: added to the metadata, where ``"agent"`` is otherwise the agent's class.
        agents_view: wraps the environment in what the agent needs and the recording should not
            hold, such as ``CurrentMask``.
    """
    seeds, folder = [int(seed) for seed in seeds], Path(folder).expanduser().absolute()
    work = _Recording(make_env, make_agent, agents_view, folder, lossless, details or {})
    with Workers.of(workers) as started, contextlib.closing(work):
        demos = work.recorded(set(seeds))
        missing = [seed for seed in dict.fromkeys(seeds) if seed not in demos]
        results = started.run("Recording episodes", work, missing, writes=folder)
        for tried, (seed, result) in enumerate(results, 1):
            if isinstance(result, Demo):
                demos[seed] = result
            else:
                leave_out(seed, result, tried, len(missing), bool(demos))
    return [demos[seed] for seed in seeds if seed in demos]


class _Session(NamedTuple):
    recorder: RecordDemos
    view: Env
    agent: Agent
    default_options: dict[str, Any]


@dataclass
class _Recording(Work[int, Demo | ValueError]):
    make_env: Callable[[], Env]
    make_agent: Callable[[Env], Agent]
    agents_view: Callable[[Env], Env]
    folder: Path
    lossless: bool
    details: Mapping[str, Any]
    _session: _Session | None = None
    _outdated: dict[int, list[Demo]] = field(default_factory=dict)

    def recorded(self, seeds: Container[int]) -> dict[int, Demo]:
        """Return the folder's whole episodes of this game and agent, by their seeds."""
        found = [x for x in scan(self.folder, lambda _: None) if self._is_of(x.metadata, seeds)]
        whole: dict[int, Demo] = {}
        self._outdated.clear()
        for demo in track(found, "Checking earlier episodes") if found else ():
            if is_whole(demo, self.lossless):
                whole[demo.metadata["seed"]] = demo
            else:
                self._outdated.setdefault(demo.metadata["seed"], []).append(demo)
        return whole

    def do(self, job: int) -> Demo | ValueError:
        name = episode_name(self._open().recorder.description, job)
        with holding_name(self.folder, name):
            try:
                demo = self._recorded_meanwhile(name, job) or self._play(job)
            except SceneSkipped as reason:
                return reason
            for earlier in self._outdated.pop(job, ()):
                if earlier.video.exists() and earlier != demo:
                    shelf = earlier.set_aside(self.folder / ".replaced")
                    print(f"{earlier.name} was damaged or lossy. It is in {shelf}", file=sys.stderr)
        return demo

    def redo(self, job: int) -> Demo | ValueError:
        remove_dead_drafts(self.folder)
        return self.do(job)

    def _play(self, seed: int) -> Demo:
        for _ in range(ATTEMPTS_PER_EPISODE - 1):
            with contextlib.suppress(EngineCrashed):
                return _record(self._open(), seed)
        return _record(self._open(), seed)

    def _recorded_meanwhile(self, name: str, seed: int) -> Demo | None:
        """Look only under the names that a recorder gives, as a folder may hold a great many."""
        unused_names = 0
        for stem in numbered(self.folder / name):
            metadata = read_metadata(stem.with_suffix(METADATA_SUFFIX), lambda _: None)
            demo = Demo(stem.name, stem.with_suffix(".mp4"), stem.with_suffix(".jsonl"), metadata)
            if self._is_of(metadata, {seed}) and is_whole(demo, self.lossless):
                return demo
            unused_names += not any(map(Path.exists, demo.files))
            if unused_names > len(self._outdated.get(seed, ())):  # Each may have freed a name.
                break
        return None

    def _is_of(self, metadata: Mapping[str, Any], seeds: Container[int]) -> bool:
        recorder = self._open().recorder
        wanted = {**recorder.description, "reset_options": {}, "complete": True}
        # Older recordings do not name their level's content, or their checkpoint's settings.
        assumed: dict[str, Any] = {x: wanted.get(x) for x in ("level_sha256", "config_sha256")}
        stored = {**assumed, **metadata}
        if metadata.get("seed") not in seeds or not isinstance(stored.get("engine_options"), dict):
            return False
        for each in (wanted, stored):  # An option spelled out as its default makes no other game.
            each["engine_options"] = self._open().default_options | each["engine_options"]
        return all(stored.get(key) == value for key, value in wanted.items())

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            with contextlib.closing(session.recorder):
                session.recorder.discard_episode()

    def _open(self) -> _Session:
        if self._session is None:
            with contextlib.ExitStack() as unless_opened:
                env = unless_opened.enter_context(contextlib.closing(self.make_env()))
                agent = self.make_agent(self.agents_view(env))
                details = {"agent": type(agent).__name__, **self.details}
                recorder = RecordDemos(env, self.folder, lossless=self.lossless, details=details)
                defaults = default_options(type(env.unwrapped))
                self._session = _Session(recorder, self.agents_view(recorder), agent, defaults)
                unless_opened.pop_all()
        return self._session


def _record(session: _Session, seed: int) -> Demo:
    recorder, view, agent, _ = session
    recorder.discard_episode()
    play(view, agent, seed)
    assert recorder.last_demo is not None
    return recorder.last_demo
