"""The scripted teacher, which reads the engine's state."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym
import numpy as np

from envwrappers.actions import Action, noop_action
from envwrappers.base import Observation
from envwrappers.doom.steering import WALK_WITHIN_DEGREES, camera_move, walking_keys
from envwrappers.doom.tasks.catalogue import Stage
from envwrappers.doom.tasks.kinds import EYE_HEIGHT_UNITS, REACH_UNITS
from envwrappers.doom.tasks.level import TaskLevel
from envwrappers.doom.tasks.routes import crossings, next_waypoint
from envwrappers.doom.tasks.scene import Rect, Site, Thing
from envwrappers.goals import Interaction

_AIM_WITHIN_UNITS = 220
_STOP_AT_SHARE_OF_REACH = 0.5
_PRESS_AT_SHARE_OF_REACH = 0.92
_WATCH_THE_GROUND_DEGREES = 12.0


class Teacher:
    """Solves any of the twelve tasks, with a policy's ``reset`` and ``act``.

    It keeps facing its target and sidesteps obstacles, so a learner can see the reason for each
    move. It has no memory, so it can also label states that another policy reached.

    Args:
        env: a Doom task, wrapped or not.
        decoy: go for the object that ``options={"decoy": True}`` marks, and so fail.
    """

    def __init__(self, env: gym.Env[Any, Any], decoy: bool = False) -> None:
        level = getattr(env.unwrapped, "level", None)
        if not isinstance(level, TaskLevel):
            raise ValueError("This teacher needs a Doom environment with one of the twelve tasks.")
        self._level = level
        self._decoy = decoy

    def reset(self, seed: int | None = None) -> None:
        """Do nothing: the teacher has no state."""

    def act(self, obs: Observation | None = None, prev_action: Action | None = None) -> Action:
        if not hasattr(self._level, "world"):
            raise gym.error.ResetNeeded("The teacher has no scene yet. Reset its environment.")
        return self._action(self._level.judge.verb)

    def actions(self, verbs: list[Interaction]) -> list[Action]:
        """Return what it would do now for each of these interactions."""
        return [self._action(verb) for verb in verbs]

    def _action(self, verb: Interaction) -> Action:
        task, world, judge = self._level.task, self._level.world, self._level.judge
        site = world.scene.sites[world.scene.decoy] if self._decoy else judge.site
        stages = () if verb is Interaction.APPROACH else task.stages
        stage = stages[min(judge.stages_done, len(stages) - 1)] if stages else None
        target = next(part for part in site.parts if stage is None or part.kind is stage.kind)
        bearing = world.player.bearing_to(*world.position(target))
        pitch_error = self._wanted_pitch(target, stage) - world.pitch_degrees

        action = noop_action()
        action["camera"] = camera_move(bearing, pitch_error)

        near_enough = False
        if stage:
            slot = task.hotbar.index(stage.item) + 1
            action[f"hotbar.{slot}"] = int(world.held_slot != slot)
            if self._nothing_in_the_way(target):
                reach = REACH_UNITS[stage.button]
                gap = world.player.distance_to(*world.position(target)) - target.kind.radius
                near_enough = gap < _STOP_AT_SHARE_OF_REACH * reach
                aimed = self._would_hit(target, action["camera"], _PRESS_AT_SHARE_OF_REACH * reach)
                action[stage.button] = int(aimed and world.held_slot == slot)
        if abs(bearing) < WALK_WITHIN_DEGREES and not near_enough:
            action |= self._walk_towards(site, target)
        return action

    def _wanted_pitch(self, target: Thing, stage: Stage | None) -> float:
        world, barrier = self._level.world, self._level.task.barrier
        if stage is None:
            return _WATCH_THE_GROUND_DEGREES if barrier and barrier.deadly else 0.0
        drop = EYE_HEIGHT_UNITS - (target.z + target.kind.height / 2)
        if abs(drop) < (0.5 - self._level.task.aim_margin_share) * target.kind.height:
            return 0.0
        distance = world.player.distance_to(*world.position(target))
        if distance > _AIM_WITHIN_UNITS:
            return 0.0
        return math.degrees(math.atan2(drop, distance))

    def _would_hit(self, target: Thing, camera_move: np.ndarray, reach: float) -> bool:
        """Say whether the line of sight, once moved, meets the target well inside its edges."""
        world = self._level.world
        pitch = math.radians(world.pitch_degrees + camera_move[0])
        heading = math.radians(world.player.heading_degrees - camera_move[1])
        level = math.cos(pitch)
        ray = np.array([level * math.cos(heading), level * math.sin(heading), -math.sin(pitch)])
        eye = np.array([world.player.x, world.player.y, world.player_z + EYE_HEIGHT_UNITS])
        core = Rect.around(*world.position(target), 0.7 * target.kind.radius)
        low = np.array([core.west, core.south, target.z])
        high = np.array([core.east, core.north, target.z + target.kind.height])
        along = np.linspace(0, reach + 0.3 * target.kind.radius, 48)[:, None] * ray + eye
        return bool(((low <= along) & (along <= high)).all(axis=1).any())

    def _other_solids(self, target: Thing) -> list[Rect]:
        world, task = self._level.world, self._level.task
        opened = [stage.kind for stage in task.stages[: self._level.judge.stages_done]]
        own_parts = self._level.judge.site.parts
        return [
            world.footprint(thing)
            for thing in world.scene.things
            if thing.kind.solid
            and thing != target
            and not (thing.kind in opened and thing in own_parts)
        ] + [wall for site in world.scene.sites for wall in site.walls]

    def _nothing_in_the_way(self, target: Thing) -> bool:
        world = self._level.world
        here, there = world.player[:2], world.position(target)
        if math.dist(here, there) > _AIM_WITHIN_UNITS:
            return False
        solids = np.array(self._other_solids(target)).reshape(-1, 4) + np.array([-8, -8, 8, 8])
        return not crossings(np.array(here), np.array(there), solids).any()

    def _walk_towards(self, site: Site, target: Thing) -> dict[str, int]:
        world = self._level.world
        enclosures = [s.enclosure for s in world.scene.sites if s.enclosure and s is not site]
        # What stands inside an enclosure is no further obstacle.
        solids = [
            solid
            for solid in self._other_solids(target)
            if not any(enclosure.gap_to(solid) < 0 for enclosure in enclosures)
        ]
        arrival = self._level.task.arrival_units
        wrong_arrivals = [
            Rect.around(other.x, other.y, arrival)
            for other in world.scene.sites
            if arrival and other is not site
        ]
        if not arrival and not self._decoy:
            judge = self._level.judge
            wrong_arrivals = [x for s in judge.sites_to_avoid() for x in judge.arrivals(world, s)]
        obstacles = (*solids, *enclosures, *wrong_arrivals, *world.scene.barriers)
        waypoint = next_waypoint(world.player[:2], world.position(target), obstacles)
        return walking_keys(world.player.bearing_to(*waypoint))
