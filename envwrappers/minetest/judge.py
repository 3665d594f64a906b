"""Decides whether the goal in force has been met: one object, and one interaction with it."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from envwrappers.goals import Interaction
from envwrappers.minetest.episode import Episode, Event
from envwrappers.minetest.scene import CHEST, DOOR, Thing, bounds_of
from envwrappers.minetest.tasks import TOOLS, Rule

SUCCESS = "success"

#: Outside the tasks that set their own. Look-alikes stand at least three times as far apart.
_ARRIVAL_NODES = 1.0


def rules_for(episode: Episode, thing: Thing) -> dict[Interaction, Rule]:
    """Return what can still be asked of a thing, with the task's own interaction first."""
    task, rules = episode.task, dict[Interaction, Rule]()
    if not episode.marked(thing):
        return rules
    if all(TOOLS.get(box.node) in task.hotbar for box in thing.marked):
        rules[Interaction.MINE] = "dig"
    chests = [box for box in thing.parts if box.node == CHEST]
    is_spent = episode.has_placed or any(episode.was("opened", chest) for chest in chests)
    if task.interaction is Interaction.USE and thing in episode.scene.sites and not is_spent:
        rules[Interaction.USE] = task.rule
    return rules | {Interaction.APPROACH: "arrive"}


class Judge:
    """Judges one goal, by what happens from now on.

    Attributes:
        look_alikes: the other things of the target's kind. Arriving at one loses an approach.
        arrival_nodes: how near a thing's edge counts as being there.
    """

    def __init__(self, episode: Episode, target: Thing, rule: Rule) -> None:
        self.episode = episode
        self.target = target
        self.rule = rule
        self.look_alikes = episode.scene.look_alikes_of(target)
        is_site = target in episode.scene.sites
        self.arrival_nodes = (is_site and episode.task.arrival) or _ARRIVAL_NODES
        # The player has not arrived at a look-alike by standing there when the goal was given.
        self._beside = self._near(self.look_alikes)

    def verdict(self, events: list[Event]) -> str | None:
        """Return ``SUCCESS``, the cause of a failure or ``None``. An arrival joins the events."""
        for event in events:
            if verdict := self._verdict_on(event):
                return verdict
        if self.rule != "arrive":
            return None
        before, self._beside = self._beside, self._near(self.look_alikes)
        is_there = bool(self._near([self.target]))
        if not (is_there or self._beside - before):
            return None
        x, y, z = self.episode.stamp.pose[:3]
        events.append({"event": "arrived", "object": "site", "x": x, "y": y, "z": z})
        return SUCCESS if is_there else "wrong_target"

    def _verdict_on(self, event: Event) -> str | None:
        node = np.array([event[axis] for axis in "xyz"])
        is_new_door = event["event"] == "placed" and event["object"].startswith(DOOR[:-2])
        concerns = _is_touched_by_door if is_new_door else _covers
        if not concerns(self.target, node):
            at_a_site = any(concerns(site, node) for site in self.episode.scene.sites)
            return "misplaced" if is_new_door and not at_a_site else "wrong_target"
        if self.rule == "arrive":
            return "wrong_interaction"
        is_on_the_way = self.rule == "open" and event["object"] != CHEST  # The house's door.
        return None if is_on_the_way else SUCCESS

    def _near(self, things: Iterable[Thing]) -> set[Thing]:
        pose = self.episode.stamp.pose
        return {each for each in things if _gap_nodes(each, pose.x, pose.z) <= self.arrival_nodes}


def _gap_nodes(thing: Thing, x: float, z: float) -> float:
    """Return the level distance from a position to the nodes that a thing covers."""
    low, high = bounds_of(thing.parts)[:, ::2]
    return math.hypot(*(np.maximum(low - (x, z), (x, z) - high) - 0.5).clip(0))


def _covers(thing: Thing, node: np.ndarray) -> bool:
    return _gap_nodes(thing, node[0], node[2]) == 0


def _is_touched_by_door(thing: Thing, foot: np.ndarray) -> bool:
    """Say whether either of a door's two nodes shares a face with the thing."""
    low, high = bounds_of(thing.parts)
    nodes = foot + np.array([[0, 0, 0], [0, 1, 0]])
    return bool((np.maximum(low - nodes, nodes - high).clip(0).sum(axis=1) == 1).any())
