"""Shortest walks that keep clear of obstacles, on a grid of half nodes."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

_CELL, _HALF_WIDTH = 0.5, 32
_CENTRES = np.arange(-_HALF_WIDTH, _HALF_WIDTH, _CELL)
_SIDE = len(_CENTRES)
_CLEARANCE = 1.5
_CROWDED_COST, _BLOCKED_COST = 8.0, 1000.0
_LOOK_AHEAD_CELLS = 2


class Routes:
    """The way to one goal from anywhere.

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
