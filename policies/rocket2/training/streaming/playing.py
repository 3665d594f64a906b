"""Workers that tour and play without end. They hold no weights, and ask for each action."""

from __future__ import annotations

import contextlib
import itertools
import os
import queue
import sys
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import cloudpickle
import cv2
import gymnasium as gym
import numpy as np
import torch

from envwrappers.actions import Action
from envwrappers.errors import ATTEMPTS_PER_EPISODE, EngineCrashed
from envwrappers.runtime.workers import Work
from envwrappers.runtime.workers.messages import request, result_of
from envwrappers.runtime.workers.process import PATIENCE_S, WorkerLost, WorkerProcess
from envwrappers.tasks import FIRST_EVALUATION_SEED
from envwrappers.workers import ATTEMPTS
from policies.rocket2.fusion import FusionVision
from policies.rocket2.network import Rocket2Network, action_vector
from policies.rocket2.settings import Rocket2Settings
from policies.rocket2.training.general.playing import Play, ScenePlayer, WorldFactory
from policies.rocket2.training.general.store import PlayedScene
from policies.rocket2.training.streaming.acting import Actor, Question
from policies.rocket2.training.streaming.settings import MAX_STEPS, StreamingSettings
from policies.rocket2.training.streaming.store import PackedScene, packed

_EPISODES_PER_ENGINE = 12
_SCENES_WAITING = 256
_NICENESS = 10  # The one process that learns must never wait for a core.

_Messages = Generator[Question | list[PackedScene], Any, None]


class Playing(Work[Action | None, Question | list[PackedScene]]):
    """A job is the answer to the last question, and its result the next one, or some scenes."""

    def __init__(
        self,
        make_world: WorldFactory,
        settings: StreamingSettings,
        sizes: Rocket2Settings,
        seed: list[int],
    ) -> None:
        self._make_world, self._settings, self._sizes = make_world, settings, sizes
        self._rng = np.random.default_rng(seed)
        self._messages: _Messages | None = None

    def do(self, job: Action | None) -> Question | list[PackedScene]:
        if self._messages is None:
            self._messages = self._play()
        return self._messages.send(job)

    def close(self) -> None:
        if self._messages is not None:
            self._messages.close()

    def _play(self) -> _Messages:
        cv2.setNumThreads(1)
        with torch.device("meta"):
            vision = Rocket2Network(self._sizes).vision
        assert isinstance(vision, FusionVision)
        player, crashes = ScenePlayer(vision, MAX_STEPS), 0
        while True:
            kind = str(self._rng.choice(self._settings.worlds))
            try:
                with self._make_world(kind, int(self._rng.integers(FIRST_EVALUATION_SEED))) as env:
                    for _ in range(_EPISODES_PER_ENGINE):
                        yield from self._play_in(env, kind, player)
                        crashes = 0
            except EngineCrashed as crash:
                if (crashes := crashes + 1) == ATTEMPTS_PER_EPISODE:
                    raise
                print(f"A scene is left out: {crash}".splitlines()[0], file=sys.stderr)

    def _play_in(self, env: gym.Env[Any, Any], kind: str, player: ScenePlayer) -> _Messages:
        settings, rng = self._settings, self._rng
        scenes = [*player.tour(env, kind, settings.tours_per_episode, rng)]
        handover = None if rng.random() < settings.unaided_share else settings.handover_steps
        episode = yield from player.walk(
            env, kind, Play.LEARNER, rng, lambda x, _: _question(x, player.vision), handover
        )
        scenes += filter(None, [episode])
        yield [packed(scene, player.vision) for scene in scenes]


def _question(scene: PlayedScene, vision: FusionVision) -> Question:
    step, frame, goal = len(scene.frames) - 1, scene.frames[-1], None
    if step == 0:
        marked = (scene.views[0].instances == 1).view(np.uint8)
        goal = scene.views[0].view, vision.resize_mask(marked)
    return Question(step, frame.view, action_vector(frame.previous_action), scene.verb, goal)


class Crew(contextlib.ExitStack):
    """The workers, which begin to load at once, and a thread for each. A lost one is replaced."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._scenes = queue.Queue[list[PackedScene]](_SCENES_WAITING)
        self._ended = Future[Any]()
        self._workers = [WorkerProcess(1, PATIENCE_S) for _ in range(count)]
        for row in range(count):
            self.callback(self._close, row)
        self._threads = self.enter_context(ThreadPoolExecutor(count + 1))
        self._running: list[Future[None]] = []
        self.callback(self._stop)

    def start(self, actor: Actor, make_work: Callable[[int], Playing]) -> None:
        """No two workers' work gets the same number, or one would replay another's scenes."""
        self.callback(actor.stop)
        self._running.append(self._threads.submit(actor.serve))
        for row in range(count := len(self._workers)):
            works = map(make_work, itertools.count(row, count))
            self._running.append(self._threads.submit(self._attend, row, works, actor))

    def arrivals(self, wait_s: float = 0) -> list[PackedScene]:
        """Return the scenes since the last call, or raise what has stopped a worker."""
        for ended in wait(self._running, wait_s, FIRST_COMPLETED).done:
            ended.result()
        return self._take_all()

    def _take_all(self) -> list[PackedScene]:
        return [x for _ in range(self._scenes.qsize()) for x in self._scenes.get()]

    def _attend(self, row: int, works: Iterator[Playing], actor: Actor) -> None:
        losses = 0
        while not self._ended.done():
            try:
                for scenes in self._play(row, next(works), actor):
                    self._scenes.put(scenes)
                    losses = 0
            except WorkerLost as loss:
                if self._ended.done():
                    return
                if (losses := losses + 1) == ATTEMPTS:
                    raise WorkerLost(
                        f"A worker was lost {ATTEMPTS} times in a row. The last time, {loss}."
                    ) from None
                print(f"A worker was lost, and is replaced: {loss}", file=sys.stderr)
                self._close(row)
                self._workers[row] = WorkerProcess(1, PATIENCE_S)

    def _play(self, row: int, work: Playing, actor: Actor) -> Iterator[list[PackedScene]]:
        def ask(method: str, *arguments: Any) -> Any:
            return result_of(self._workers[row].ask(request(method, *arguments)))

        ask("begin", cloudpickle.dumps(work), Path.cwd(), [])
        ask("call", os.nice, _NICENESS)
        action = None
        while not self._ended.done():
            message, action = ask("do", action), None
            if isinstance(message, Question):
                answers = [actor.act(row, message), self._ended]
                action = wait(answers, return_when=FIRST_COMPLETED).done.pop().result()
            else:
                yield message

    def _close(self, row: int) -> None:
        self._workers[row].close()

    def _stop(self) -> None:
        self._ended.set_result(None)
        for worker in self._workers:
            worker.kill()
        while wait(self._running, 0.05).not_done:
            self._take_all()  # A thread may be waiting for room.
