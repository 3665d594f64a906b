"""Decides an episode from the engine's state."""

from __future__ import annotations

from collections.abc import Iterable

from envwrappers.doom.tasks.catalogue import Task
from envwrappers.doom.tasks.scene import Scene, Thing
from envwrappers.doom.tasks.world import Event, World


class Judge:
    """Follows one episode. It has ended once ``success`` or ``failure`` is set."""

    def __init__(self, task: Task, scene: Scene) -> None:
        self._task = task
        self._scene = scene
        self.stages_done = 0
        self.success = False
        self.failure: str | None = None

    def update(self, world: World, events: Iterable[Event]) -> None:
        for event in events:
            self._judge_event(event)
        self._judge_position(world)
        self.success = self.success and self.failure is None

    def marked_parts(self, site_index: int) -> tuple[Thing, ...]:
        """Return what a site's mask covers now. The target's moves on with each stage."""
        site, stages = self._scene.sites[site_index], self._task.stages
        if site_index == self._scene.target and self.stages_done and len(stages) > 1:
            kind = stages[min(self.stages_done, len(stages) - 1)].kind
            return tuple(part for part in site.parts if part.kind is kind)
        return site.parts[: site.marked]

    def _judge_event(self, event: Event) -> None:
        stages = self._task.stages
        if event.thing is None:
            self.failure = "misplaced"
        elif event.thing not in self._scene.sites[self._scene.target].parts:
            self.failure = "wrong_target"
        elif event.name == "finished" and not self.success:
            if event.thing.kind is stages[self.stages_done].kind:
                self.stages_done += 1
                self.success = self.stages_done == len(stages)
            else:
                self.failure = "wrong_order"

    def _judge_position(self, world: World) -> None:
        player, barrier = world.player, self._task.barrier
        in_barrier = any(rect.contains(player.x, player.y) for rect in self._scene.barriers)
        if barrier and barrier.deadly and in_barrier and world.player_z <= 0:
            self.failure = "death"
        for index, site in enumerate(self._scene.sites):
            if player.distance_to(site.x, site.y) < self._task.arrival_units:
                if index == self._scene.target:
                    self.success = True
                else:
                    self.failure = "wrong_target"
