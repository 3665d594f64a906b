"""Decides an episode from the engine's state."""

from __future__ import annotations

from collections.abc import Iterable

from envwrappers.doom.tasks.catalogue import Task
from envwrappers.doom.tasks.kinds import PLAYER_RADIUS_UNITS
from envwrappers.doom.tasks.scene import Rect, Scene, Site, Thing
from envwrappers.doom.tasks.world import Event, World
from envwrappers.goals import Interaction

#: The gap that may be left between the player and what is approached, or its pen.
ARRIVAL_GAP_UNITS = 10


class Judge:
    """Follows one goal. The episode has ended once ``success`` or ``failure`` is set.

    Args:
        scene: its ``target`` is the goal's look-alike.
        verb: the task's own interaction, or to approach.
        bystander: something to approach that is none of the look-alikes.
        finished: what has been worked on already, under an earlier goal.
    """

    def __init__(
        self,
        task: Task,
        scene: Scene,
        verb: Interaction | None = None,
        bystander: Thing | None = None,
        finished: Iterable[Thing] = (),
    ) -> None:
        self._task = task
        self._scene = scene
        self.verb = task.interaction if verb is None else verb
        self.bystander = bystander
        self.site = (
            Site(bystander.x, bystander.y, (bystander,), 1)
            if bystander
            else scene.sites[scene.target]
        )
        self.stages = () if self.verb is Interaction.APPROACH else task.stages
        kinds_done = {thing.kind for thing in finished if thing in self.site.parts}
        self.stages_done = sum(stage.kind in kinds_done for stage in self.stages)
        self.success = False
        self.failure: str | None = None
        self._visited: list[Site] = []

    def take_over_from(self, before: Judge, world: World) -> None:
        """In a plan, being where an earlier goal has ended is no arrival at a look-alike."""
        self._visited = [*before._visited]
        if before.success or before.failure:
            here = (x for x in self._scene.sites if self._has_reached(world, x))
            self._visited += [*here, *[before.site] * before.success]

    def update(self, world: World, events: Iterable[Event]) -> None:
        for event in events:
            self._judge_event(event)
        self._judge_position(world)
        self.success = self.success and self.failure is None

    def marked_parts(self, site_index: int) -> tuple[Thing, ...]:
        """Return what a site's mask covers now. The target's moves on with each stage."""
        site, stages = self._scene.sites[site_index], self.stages
        if site is self.site and self.stages_done and len(stages) > 1:
            kind = stages[min(self.stages_done, len(stages) - 1)].kind
            return tuple(part for part in site.parts if part.kind is kind)
        return site.parts[: site.marked]

    def arrivals(self, world: World, site: Site) -> list[Rect]:
        """Return where the player has come up to a site that is made to be worked on."""
        bodies = [world.footprint(part) for part in site.parts[: site.marked] if part.z == 0]
        margin = PLAYER_RADIUS_UNITS + ARRIVAL_GAP_UNITS
        return [
            Rect(west - margin, south - margin, east + margin, north + margin)
            for west, south, east, north in (
                [site.enclosure] if site.enclosure else [*bodies, *site.walls]
            )
        ]

    def _judge_event(self, event: Event) -> None:
        if event.thing is None:
            self.failure = "misplaced"
        elif event.thing not in self.site.parts:
            self.failure = "wrong_target"
        elif not self.stages:
            self.failure = "wrong_interaction"
        elif event.name == "finished" and not self.success:
            if event.thing.kind is self.stages[self.stages_done].kind:
                self.stages_done += 1
                self.success = self.stages_done == len(self.stages)
            else:
                self.failure = "wrong_order"

    def _judge_position(self, world: World) -> None:
        player, barrier = world.player, self._task.barrier
        in_barrier = any(rect.contains(player.x, player.y) for rect in self._scene.barriers)
        if barrier and barrier.deadly and in_barrier and world.player_z <= 0:
            self.failure = "death"
        if self.stages:
            return
        if self._has_reached(world, self.site):
            self.success = True
        elif any(self._has_reached(world, site) for site in self.sites_to_avoid()):
            self.failure = self.failure or "wrong_target"

    def sites_to_avoid(self) -> list[Site]:
        """Return the look-alikes that it is wrong to arrive at. A loose animal comes by itself."""
        if self.stages or self.bystander:
            return []
        others = (site for site in self._scene.sites if site is not self.site)
        others = (site for site in others if not any(site is x for x in self._visited))
        return [site for site in others if site.enclosure or not site.parts[0].kind.roams]

    def _has_reached(self, world: World, site: Site) -> bool:
        if self._task.arrival_units and not self.bystander:
            return world.player.distance_to(site.x, site.y) < self._task.arrival_units
        return any(rect.contains(*world.player[:2]) for rect in self.arrivals(world, site))
