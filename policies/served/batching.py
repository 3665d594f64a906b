"""Runs clients' steps, as one batch where they wait at the same time."""

from __future__ import annotations

import queue
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

from envwrappers.actions import Action
from envwrappers.base import Observation
from policies.base import Policy
from policies.rocket2 import Rocket2Policy
from policies.rocket2.step import Step, advance_together


class _Turn(NamedTuple):
    policy: Policy
    observations: Sequence[Observation]
    prev_actions: Sequence[Action] | None
    actions: Future[list[Action]]


def shares_batches(policy: Policy) -> bool:
    """Whether copies of this policy can step together. A subclass may act in its own way."""
    return type(policy) is Rocket2Policy


class Batcher:
    """No step waits for others to join it: a batch is what arrived during the one before."""

    def __init__(self, one_thread: Executor) -> None:
        self._one_thread = one_thread
        self._waiting = queue.SimpleQueue[_Turn]()

    def submit(
        self,
        policy: Policy,
        observations: Sequence[Observation],
        prev_actions: Sequence[Action] | None,
    ) -> Future[list[Action]]:
        self._waiting.put(turn := _Turn(policy, observations, prev_actions, Future()))
        self._one_thread.submit(self._run_waiting)
        return turn.actions

    def _run_waiting(self) -> None:
        begun: dict[Step, tuple[Rocket2Policy, Future[list[Action]]]] = {}
        for _ in range(self._waiting.qsize()):
            policy, observations, prev_actions, actions = self._waiting.get()
            if not actions.set_running_or_notify_cancel():
                continue
            try:
                if isinstance(policy, Rocket2Policy) and shares_batches(policy):
                    begun[policy.begin_step(observations, prev_actions)] = policy, actions
                else:
                    actions.set_result(policy.act_rows(observations, prev_actions))
            except Exception as error:  # One client's mistake leaves the others alone.
                actions.set_exception(error)
        if not begun:
            return
        try:
            for step, outputs in zip(begun, advance_together([*begun]), strict=True):
                rocket, actions = begun[step]
                actions.set_result(rocket.finish_step(outputs))
        except Exception as error:  # Such as a full GPU.
            for _, actions in begun.values():
                if not actions.done():
                    actions.set_exception(error)
