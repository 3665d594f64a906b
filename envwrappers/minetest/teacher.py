"""The scripted teacher, which knows the scene and acts through keys and mouse like any policy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from envwrappers.actions import Action, noop_action
from envwrappers.base import Observation
from envwrappers.camera import wrap_degrees
from envwrappers.codec import MAX_CAMERA_DEGREES
from envwrappers.minetest.geometry import GROUND_Y, Pose, ray_lengths
from envwrappers.minetest.judge import Judge
from envwrappers.minetest.scene import DOOR, RAIL, Box, Thing, bounds_of, shapes_of
from envwrappers.minetest.tasks import TOOLS

_CAMERA_GAIN = 0.5  # Under 1, since a frame may not show the latest move yet.
_WALK_WITHIN_DEGREES, _IN_VIEW_DEGREES = 45, 60
_STOP_WITHIN_NODES, _PRESS_WITHIN_NODES = 3.0, 3.6  # The game's reach is 4.
_AIM_MARGIN_DEGREES = 2.0
_CLICK_EVERY_STEPS = 10  # A second click too soon would shut the door again.
_WATCH_THE_GROUND_DEGREES = 10.0

_CELL, _HALF_WIDTH = 0.5, 32
_CENTRES = np.arange(-_HALF_WIDTH, _HALF_WIDTH, _CELL)
_SIDE = len(_CENTRES)
_CLEARANCE = 1.5
_CROWDED_COST, _BLOCKED_COST = 8.0, 1000.0
_LOOK_AHEAD_CELLS = 2


class Teacher:
    """Does what the goal in force asks. It keeps facing its target and sidesteps obstacles.

    Args:
        judge: returns the judge of that goal, if it has one.
        decoy: go for the object that ``options={"decoy": True}`` marks, and so fail.
    """

    def __init__(self, judge: Callable[[], Judge | None], decoy: bool = False) -> None:
        self._judge = judge
        self._decoy = decoy
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        self._steps_since_click = _CLICK_EVERY_STEPS
        self._last_position: tuple[float, ...] = ()
        self._walked_from: tuple[float, ...] = ()
        self._planned: tuple[Judge, list[Box], Routes] | None = None

    def act(self, obs: Observation | None = None, prev_action: Action | None = None) -> Action:
        action, judge = noop_action(), self._judge()
        if judge is None:
            return action
        episode = judge.episode
        pose = episode.stamp.pose
        thing = episode.scene.sites[episode.scene.decoy] if self._decoy else judge.target
        if not (marked := episode.marked(thing)):
            return action
        doors = [box for box in marked if box.node == DOOR]
        wanted = list(thing.parts) if judge.rule == "arrive" else doors or marked
        shapes = shapes_of(wanted)
        aim = pose.facing((shapes[:, 0].min(axis=0) + shapes[:, 1].max(axis=0)) / 2)
        if judge.rule == "arrive":
            aim = aim._replace(pitch=_WATCH_THE_GROUND_DEGREES)
        error = np.array([aim.pitch - pose.pitch, wrap_degrees(aim.yaw - pose.yaw)], np.float32)
        if abs(error[1]) > _IN_VIEW_DEGREES:  # A learner cannot see which way is shorter.
            error[1] %= 360
        action["camera"] = (_CAMERA_GAIN * error).clip(-MAX_CAMERA_DEGREES, MAX_CAMERA_DEGREES)

        is_still, self._last_position = pose[:3] == self._last_position, pose[:3]
        near_enough = False
        if judge.rule != "arrive":
            others = shapes_of(box for box in episode.objects() if box not in wanted)
            near_enough = _surely_hits(aim, shapes, others, _STOP_WITHIN_NODES)
            can_press = near_enough and _surely_hits(pose, shapes, others, _PRESS_WITHIN_NODES)
            action |= self._work(judge, can_press, is_still)
        if not near_enough and abs(error[1]) < _WALK_WITHIN_DEGREES:
            x, z = self._routes(judge, thing, wanted).waypoint(np.array([pose.x, pose.z]))
            action |= self._walk(pose, wrap_degrees(pose.facing((x, GROUND_Y, z)).yaw - pose.yaw))
        return action

    def _work(self, judge: Judge, can_press: bool, is_still: bool) -> dict[str, int]:
        episode = judge.episode
        if judge.rule == "dig":
            slot = episode.task.hotbar.index(TOOLS[judge.target.marked[0].node]) + 1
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

    def _routes(self, judge: Judge, thing: Thing, wanted: list[Box]) -> Routes:
        if self._planned is None or self._planned[:2] != (judge, wanted):
            in_the_way = (
                box
                for box in judge.episode.objects()
                if box not in wanted and box.node not in (DOOR, RAIL) and _stops_a_walker(box)
            )
            obstacles = shapes_of(in_the_way)[..., ::2].tolist()
            if judge.rule == "arrive":  # Coming this near a look-alike would lose.
                margin = np.array([[-1], [1]]) * (0.5 + judge.arrival_nodes)
                for other in judge.episode.scene.look_alikes_of(thing):
                    obstacles.append(bounds_of(other.parts)[:, ::2] + margin)
            goal = bounds_of(wanted).mean(axis=0)[::2]
            self._planned = judge, wanted, Routes(goal, np.array(obstacles))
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


class Routes:
    """The shortest walk to one goal from anywhere, clear of obstacles, on a grid of half nodes.

    Args:
        goal: (x, z).
        obstacles: (count, 2, 2), each one's lowest and highest (x, z).
    """

    def __init__(self, goal: np.ndarray, obstacles: np.ndarray) -> None:
        blocked = np.zeros((_SIDE, _SIDE), bool)
        for low, high in obstacles:
            inside = (low[:, None] <= _CENTRES) & (high[:, None] >= _CENTRES)
            blocked[np.ix_(*inside)] = True
        room = ndimage.distance_transform_edt(~blocked, sampling=_CELL)
        # Costs and not walls, so that there is a way out of a corner and through a doorway.
        cost = (1 + _CROWDED_COST * (_CLEARANCE - room).clip(0) + _BLOCKED_COST * blocked).ravel()
        cells = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
        starts = cells[1:-1, 1:-1].ravel()
        moves = {1: 1.0, _SIDE: 1.0, _SIDE - 1: 2**0.5, _SIDE + 1: 2**0.5}
        ends = np.concatenate([starts + offset for offset in moves])
        lengths = np.repeat(list(moves.values()), len(starts))
        starts = np.tile(starts, len(moves))
        weights = lengths * (cost[starts] + cost[ends])
        graph = sparse.csr_array((weights, (starts, ends)), shape=(_SIDE**2, _SIDE**2))
        _, self._next = dijkstra(graph, False, _cell_of(goal), return_predecessors=True)

    def waypoint(self, here: np.ndarray) -> np.ndarray:
        """Return the (x, z) to head for, about a node further along."""
        cell = _cell_of(here)
        for _ in range(_LOOK_AHEAD_CELLS):
            if self._next[cell] >= 0:
                cell = int(self._next[cell])
        return _CENTRES[list(divmod(cell, _SIDE))]


def _cell_of(point: np.ndarray) -> int:
    row, column = np.round((point + _HALF_WIDTH) / _CELL).astype(int).clip(0, _SIDE - 1)
    return int(row * _SIDE + column)
