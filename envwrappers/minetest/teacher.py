"""The scripted teacher, which knows the scene and acts through keys and mouse like any policy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from envwrappers.actions import Action, noop_action
from envwrappers.base import Observation
from envwrappers.camera import wrap_degrees
from envwrappers.codec import MAX_CAMERA_DEGREES
from envwrappers.minetest.episode import Episode
from envwrappers.minetest.geometry import GROUND_Y, Pose, ray_lengths
from envwrappers.minetest.routes import Routes
from envwrappers.minetest.scene import DOOR, RAIL, Box, bounds_of, shapes_of
from envwrappers.minetest.tasks import PICKAXE

_CAMERA_GAIN = 0.5  # Under 1, since a frame may not show the latest move yet.
_WALK_WITHIN_DEGREES = 45
_STOP_WITHIN_NODES, _PRESS_WITHIN_NODES = 3.0, 3.6  # The game's reach is 4.
_AIM_MARGIN_DEGREES = 2.0
_CLICK_EVERY_STEPS = 10  # A second click too soon would shut the door again.
_WATCH_THE_GROUND_DEGREES = 10.0


class Teacher:
    """Solves any of the eight tasks. It keeps facing its target and sidesteps obstacles.

    Args:
        episode: returns the episode that is being played.
        decoy: go for the object that ``options={"decoy": True}`` marks, and so fail.
    """

    def __init__(self, episode: Callable[[], Episode], decoy: bool = False) -> None:
        self._episode = episode
        self._decoy = decoy
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        self._steps_since_click = _CLICK_EVERY_STEPS
        self._last_position: tuple[float, ...] = ()
        self._walked_from: tuple[float, ...] = ()
        self._planned: tuple[Episode, list[Box], Routes] | None = None

    def act(self, obs: Observation | None = None, prev_action: Action | None = None) -> Action:
        episode = self._episode()
        task, pose = episode.task, episode.stamp.pose
        site_index = episode.scene.decoy if self._decoy else episode.scene.target
        marked = episode.marked(site_index)
        action = noop_action()
        if not marked:
            return action
        wanted = [box for box in marked if box.node == DOOR] or marked
        shapes = shapes_of(wanted)
        aim = pose.facing((shapes[:, 0].min(axis=0) + shapes[:, 1].max(axis=0)) / 2)
        if task.rule == "arrive":
            aim = aim._replace(pitch=_WATCH_THE_GROUND_DEGREES)
        error = np.array([aim.pitch - pose.pitch, wrap_degrees(aim.yaw - pose.yaw)], np.float32)
        action["camera"] = (_CAMERA_GAIN * error).clip(-MAX_CAMERA_DEGREES, MAX_CAMERA_DEGREES)

        is_still, self._last_position = pose[:3] == self._last_position, pose[:3]
        near_enough = False
        if task.rule != "arrive":
            others = shapes_of(box for box in episode.objects() if box not in wanted)
            near_enough = _surely_hits(aim, shapes, others, _STOP_WITHIN_NODES)
            can_press = near_enough and _surely_hits(pose, shapes, others, _PRESS_WITHIN_NODES)
            action |= self._work(episode, can_press, is_still)
        if not near_enough and abs(error[1]) < _WALK_WITHIN_DEGREES:
            x, z = self._routes(episode, site_index, wanted).waypoint(np.array([pose.x, pose.z]))
            action |= self._walk(pose, wrap_degrees(pose.facing((x, GROUND_Y, z)).yaw - pose.yaw))
        return action

    def _work(self, episode: Episode, can_press: bool, is_still: bool) -> dict[str, int]:
        if episode.task.rule == "dig":
            slot = episode.task.hotbar.index(PICKAXE) + 1
            return (
                {"attack": int(can_press)} if episode.stamp.slot == slot else {f"hotbar.{slot}": 1}
            )
        self._steps_since_click += 1
        # A click lands frames after the one it was aimed in, and a miss can lose the episode.
        if can_press and is_still and self._steps_since_click >= _CLICK_EVERY_STEPS:
            self._steps_since_click = 0
        return {"use": int(self._steps_since_click == 0)}

    def _walk(self, pose: Pose, bearing_degrees: float) -> dict[str, int]:
        # Straight ahead can catch on a doorpost or the open door. A sidestep frees it.
        is_caught, self._walked_from = pose[:3] == self._walked_from, pose[:3]
        sidestep_from = 0.0 if is_caught else 22.5
        return {
            "forward": int(abs(bearing_degrees) < 67.5),
            "back": int(abs(bearing_degrees) > 112.5),
            "right": int(sidestep_from < bearing_degrees < 157.5),
            "left": int(-157.5 < bearing_degrees < -sidestep_from),
        }

    def _routes(self, episode: Episode, site_index: int, wanted: list[Box]) -> Routes:
        if self._planned is None or self._planned[:2] != (episode, wanted):
            in_the_way = (
                box
                for box in episode.objects()
                if box not in wanted and box.node not in (DOOR, RAIL) and _stops_a_walker(box)
            )
            obstacles = shapes_of(in_the_way)[..., ::2].tolist()
            if arrival := episode.task.arrival:  # Coming this near another site would lose.
                margin = np.array([[-0.5 - arrival], [0.5 + arrival]])
                for index, site in enumerate(episode.scene.sites):
                    if index != site_index:
                        obstacles.append(bounds_of(site.parts)[:, ::2] + margin)
            goal = bounds_of(wanted).mean(axis=0)[::2]
            self._planned = episode, wanted, Routes(goal, np.array(obstacles))
        return self._planned[2]


def _stops_a_walker(box: Box) -> bool:
    return bool(box.shape[0, 1] < GROUND_Y + 2)


def _surely_hits(pose: Pose, wanted: np.ndarray, others: np.ndarray, reach: float) -> bool:
    """Say whether the crosshair is on a wanted shape within reach, with a margin all round."""
    right, down, forward = pose.axes()
    for nudge in (right, -right, down, -down):
        ray = forward + np.radians(_AIM_MARGIN_DEGREES) * nudge
        nearest_other = ray_lengths(others, pose.eye, ray).min()
        if not ray_lengths(wanted, pose.eye, ray).min() < min(reach, nearest_other):
            return False
    return True
