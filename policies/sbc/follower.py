"""Section 3.1 of the paper: follow the nearest demonstration until it diverges or time is up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from policies.sbc.loops import LoopGuard
from policies.sbc.search import mean_absolute_difference
from policies.sbc.settings import SBCSettings, Thresholds
from policies.sbc.table import Table

Trigger = Literal["start", "warmup", "end", "time", "divergence"]


@dataclass(frozen=True)
class TraceStep:
    """Where one action came from.

    Attributes:
        demo: the demonstration's name.
        frame: the frame of its video, from 0.
        row: that frame's row in the index, as the index then was.
        distance: from the agent's latent to that frame's.
        trigger: why this step searched; None if it went on following.
        followed_distance: to the frame that was next in the follow, before any search. None when
            there was no such frame.
        threshold: the ``followed_distance`` from which this step counted towards a divergence.
        avoided_loop: the nearest frame was passed over, having been tried from this view.
    """

    demo: str
    frame: int
    row: int
    distance: float
    trigger: Trigger | None
    followed_distance: float | None
    threshold: float
    avoided_loop: bool


class Follower:
    """Chooses the frame to copy at each step of one episode."""

    def __init__(self, table: Table, thresholds: Thresholds, settings: SBCSettings) -> None:
        self._table = table
        self._thresholds = thresholds
        self._settings = settings
        self._loop_guard = LoopGuard(table.index)
        self._row = -1  # The row copied last.
        self._copied_steps = 0
        self._strikes = 0
        self._strike_distance = thresholds.divergence_floor

    def step(self, latent: np.ndarray, episode_steps: int) -> TraceStep:
        table, limits = self._table, self._thresholds
        threshold = min(self._strike_distance, limits.hard_distance)
        followed_distance, avoided_loop = None, False
        if self._row >= 0 and not table.ends_demo(self._row):
            self._row += 1
            followed_distance = self._distance_to(latent)
            change = 1 if followed_distance >= self._strike_distance else -1
            self._strikes = min(max(self._strikes + change, 0), limits.patience_steps)

        if trigger := self._reason_to_search(followed_distance, episode_steps):
            self._row, found = table.index.nearest(latent)
            # Even without avoid_loops, a demonstration's last frames must not repeat for ever.
            if self._settings.avoid_loops or trigger == "end":
                self._row, found, avoided_loop = self._loop_guard.vet(latent, self._row, found)
            self._copied_steps = self._strikes = 0
            self._strike_distance = max(limits.divergence_factor * found, limits.divergence_floor)

        self._copied_steps += 1
        self._loop_guard.remember(latent, self._row)
        demo, frame = table.origin(self._row)
        measures = (self._distance_to(latent), trigger, followed_distance, threshold)
        return TraceStep(demo.name, frame, self._row, *measures, avoided_loop)

    def _reason_to_search(self, distance: float | None, episode_steps: int) -> Trigger | None:
        limits = self._thresholds
        if self._row < 0:
            return "start"
        if episode_steps < self._settings.warmup_steps:
            return "warmup"
        if distance is None:
            return "end"
        if self._copied_steps >= limits.longest_follow_steps:
            return "time"
        if self._copied_steps >= limits.shortest_follow_steps and (
            self._strikes >= limits.patience_steps or distance >= limits.hard_distance
        ):
            return "divergence"
        return None

    def _distance_to(self, latent: np.ndarray) -> float:
        return float(mean_absolute_difference(self._table.latents[self._row], latent))
