"""Where the player can stand and walk near a target, and the way to it from anywhere."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import cv2
import numpy as np
import scipy  # It loads ``sparse`` on first use.

from envwrappers.doom.levels.geometry import Geometry
from envwrappers.doom.levels.sight import UP, cross, sees
from envwrappers.doom.levels.targets import Target
from envwrappers.doom.tasks.kinds import PLAYER_RADIUS_UNITS

CELL_UNITS = 16
#: The gap that may be left between the player and a target, on arriving.
ARRIVAL_GAP_UNITS = 14
#: How far a target's base may lie below and above the player's feet, on arriving.
ARRIVAL_HEIGHTS_UNITS = (-32, 56)

CHEST_HEIGHT_UNITS = 32
_PLAYER_HEIGHT_UNITS = 56
_STEP_UNITS = 24
# Doom's player slides, so a way keeps clear of walls and drops where it can.
_CLEARANCE_CELLS, _COST_PER_CELL_SHORT = 2.5, 1.0
_MARGIN_UNITS = 7
# With this, some cell is always near enough to a wall to have arrived at it.
_WALL_THICKNESS_UNITS = 3
# Off the whole units on which maps are drawn, so that no point lies on a line.
_NUDGE_UNITS = 0.01


def gaps_to(geometry: Geometry, target: Target, points: np.ndarray) -> np.ndarray:
    """Return the gap between a target and a player at each (point, 3); infinite if out of reach."""
    rise = target.z - points[:, 2]
    level = (ARRIVAL_HEIGHTS_UNITS[0] <= rise) & (rise <= ARRIVAL_HEIGHTS_UNITS[1])
    if target.faces:
        lines = [face.line for face in target.faces]
        moves = geometry.ends[lines] - geometry.starts[lines]
        offsets = points[:, None, :2] - geometry.starts[lines]
        along = ((offsets * moves).sum(-1) / ((moves**2).sum(-1) + 1e-9)).clip(0, 1)
        distances = np.linalg.norm(offsets - along[..., None] * moves, axis=-1)
        gaps = np.where(cross(moves, offsets) < 0, distances, np.inf).min(1) - _WALL_THICKNESS_UNITS
    else:  # Doom's bodies are squares.
        gaps = np.abs(points[:, :2] - (target.x, target.y)).max(1) - target.radius
    return np.where(level, gaps - PLAYER_RADIUS_UNITS, np.inf)


class Ground:
    """A grid of the places round a centre. Cells are numbered row by row.

    Attributes:
        points: (cell, 3), where the player's feet would be.
        free: the player fits there.
        safe: it also has no drop beside it.
    """

    def __init__(
        self,
        geometry: Geometry,
        centre: tuple[float, float],
        things: Iterable[Target],
        half_width_cells: int,
    ) -> None:
        self.geometry = geometry
        self._side = side = 2 * half_width_cells + 1
        self._corner = (np.round(np.divide(centre, CELL_UNITS)) - half_width_cells) * CELL_UNITS
        xs, ys = self._corner[:, None] + CELL_UNITS * np.arange(side)
        sectors = geometry.sectors_on_grid(xs + _NUDGE_UNITS, ys + _NUDGE_UNITS).ravel()
        places = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
        floors, ceilings = geometry.floors[sectors], geometry.ceilings[sectors]

        cells, lines = self._touching(places)
        bottoms, tops = geometry.openings
        np.maximum.at(floors, cells, bottoms[lines])
        np.minimum.at(ceilings, cells, tops[lines])
        self.points = np.column_stack([places, floors])
        self.free = (sectors >= 0) & (ceilings - floors >= _PLAYER_HEIGHT_UNITS)
        self.free[cells[geometry.blocking[lines] | geometry.leaving[lines]]] = False
        self._keep_out_of(things)
        heights = np.where(self.free, floors, 1e6).reshape(side, side).astype(np.float32)
        drops = (heights - cv2.erode(heights, np.ones((3, 3)))).ravel()
        self.safe = self.free & (drops <= _STEP_UNITS)
        self._graph = self._steps_backwards(ceilings)

    def cell_at(self, x: float, y: float) -> int:
        column, row = np.round(((x, y) - self._corner) / CELL_UNITS).clip(0, self._side - 1)
        return int(row * self._side + column)

    def around(self, cell: int, radius_cells: int) -> np.ndarray:
        span = np.arange(-radius_cells, radius_cells + 1)
        rows, columns = ((at + span).clip(0, self._side - 1) for at in divmod(cell, self._side))
        return (rows[:, None] * self._side + columns).ravel()

    def is_straight_walk(self, feet: np.ndarray, end: np.ndarray, end_floor: float) -> bool:
        """Say whether nothing blocks the line from (x, y, z) to (x, y), on a floor that high."""
        east, north = move = end - feet[:2]
        length = np.hypot(east, north) + 1e-9
        along = np.linspace(0, 1, int(2 * length / CELL_UNITS) + 2)[1:, None]
        # A cell stands for a whole square, so the line is tried a little to either side too.
        aside = _MARGIN_UNITS * np.array([-1, 0, 1])[:, None, None] * (north, -east) / length
        places = np.round((feet[:2] + along * move + aside - self._corner) / CELL_UNITS)
        cells = (places.clip(0, self._side - 1) @ (1, self._side)).astype(int)
        floors = np.concatenate([feet[2:], self.points[cells, 2].min(0), [end_floor]])
        return bool(self.free[cells[:, 1:-1]].all() and np.diff(floors).max() <= _STEP_UNITS)

    def way_to(self, target: Target) -> Way:
        gaps = gaps_to(self.geometry, target, self.points)
        ends = np.flatnonzero(self.safe & (gaps <= ARRIVAL_GAP_UNITS))
        if len(ends):
            ends = ends[
                sees(self.geometry, target.middle, self.points[ends] + UP * CHEST_HEIGHT_UNITS)
            ]
        if not len(ends):
            return Way(self, np.full(len(gaps), np.inf), np.full(len(gaps), -1))
        costs, onward, _ = scipy.sparse.csgraph.dijkstra(
            self._graph, indices=ends, min_only=True, return_predecessors=True
        )
        return Way(self, costs, onward)

    def _touching(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell and line such that a player in the one overlaps the other."""
        geometry, radius = self.geometry, PLAYER_RADIUS_UNITS + _NUDGE_UNITS
        lines = geometry.lines_within(places[[0, -1]] + [[-radius], [radius]])
        low, high = (box[lines] - self._corner for box in geometry.boxes)
        first = np.ceil((low - radius) / CELL_UNITS).clip(0, self._side).astype(int)
        past = (np.floor((high + radius) / CELL_UNITS) + 1).clip(0, self._side).astype(int)
        widths, heights = (past - first).T
        counts = widths * heights
        each = np.repeat(np.arange(len(lines)), counts)
        rows, columns = np.divmod(
            np.arange(len(each)) - (counts.cumsum() - counts)[each], widths[each]
        )
        cells, lines = (first[each, 1] + rows) * self._side + first[each, 0] + columns, lines[each]
        moves = geometry.ends[lines] - geometry.starts[lines]
        sideways = np.abs(cross(moves, places[cells] - geometry.starts[lines]))
        touches = sideways <= radius * np.abs(moves).sum(1)
        return cells[touches], lines[touches]

    def _keep_out_of(self, things: Iterable[Target]) -> None:
        middle, extent = self.points[len(self.points) // 2], self._side * CELL_UNITS / 2
        for thing in things:
            if thing.solid and max(abs(thing.x - middle[0]), abs(thing.y - middle[1])) < extent:
                reach = thing.radius + PLAYER_RADIUS_UNITS
                cells = self.around(self.cell_at(thing.x, thing.y), int(reach / CELL_UNITS) + 1)
                offsets = self.points[cells] - (thing.x, thing.y, thing.z)
                inside = (np.abs(offsets[:, :2]).max(1) < reach) & (np.abs(offsets[:, 2]) < 64)
                self.free[cells[inside]] = False

    def _steps_backwards(self, ceilings: np.ndarray) -> scipy.sparse.csr_array:
        """Return the cost of each possible step, as an edge from its end to its start."""
        side, floors = self._side, self.points[:, 2]
        safe = self.safe.reshape(side, side).astype(np.uint8)
        clearance = cv2.distanceTransform(safe, cv2.DIST_L2, 3).ravel()
        costs = 1 + _COST_PER_CELL_SHORT * (_CLEARANCE_CELLS - clearance).clip(0)
        inner = np.arange(side**2).reshape(side, side)[1:-1, 1:-1].ravel()
        inner = inner[self.free[inner]]

        def can_enter(cells: np.ndarray) -> np.ndarray:
            fits = self.free[cells] & (ceilings[cells] - floors[inner] >= _PLAYER_HEIGHT_UNITS)
            return fits & (floors[cells] - floors[inner] <= _STEP_UNITS)

        edges = []
        for east, north in itertools.product((-1, 0, 1), (-side, 0, side)):
            if east or north:
                ends = inner + east + north
                kept = can_enter(ends) & can_enter(inner + east) & can_enter(inner + north)
                length = CELL_UNITS * np.hypot(east, north / side)
                edges.append((length * costs[ends[kept]], ends[kept], inner[kept]))
        weights, ends, starts = map(np.concatenate, zip(*edges, strict=True))
        return scipy.sparse.csr_array((weights, (ends, starts)), shape=(side**2, side**2))


class Way:
    """The best walk to one target from every cell.

    Attributes:
        costs: (cell,), at least the walk's length, and infinite where there is none.
    """

    def __init__(self, ground: Ground, costs: np.ndarray, onward: np.ndarray) -> None:
        self.ground, self.costs, self._onward = ground, costs, onward

    def route(self, feet: np.ndarray) -> np.ndarray:
        """Return the (point, 3) of the walk from (x, y, z), which is empty if there is none."""
        ground = self.ground
        cells = ground.around(ground.cell_at(*feet[:2]), 2)
        offsets = ground.points[cells] - feet
        apart = np.hypot(offsets[:, 0], offsets[:, 1]) + np.abs(offsets[:, 2]) / 4
        apart[np.isinf(self.costs[cells]) | (offsets[:, 2] > _STEP_UNITS)] = np.inf
        walk, cell = [], cells[apart.argmin()] if np.isfinite(apart.min()) else -1
        while cell >= 0:
            walk.append(cell)
            cell = self._onward[cell]
        return ground.points[walk]


def length_of(route: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(route[:, :2], axis=0), axis=1).sum())
