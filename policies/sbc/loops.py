"""Keeps searches from finding the same frames for ever.

If a copied action changes nothing (it is null, or walks into a wall), or the next one undoes it,
the agent sees the same view again and the same frame is nearest again.
"""

from __future__ import annotations

import numpy as np

from policies.sbc.search import LatentIndex, mean_absolute_difference

REMEMBERED_ROWS = 2048


class LoopGuard:
    """Remembers, for one episode, the view from which each row was last copied."""

    def __init__(self, index: LatentIndex) -> None:
        self._index = index
        self._views: dict[int, np.ndarray] = {}

    def remember(self, latent: np.ndarray, row: int) -> None:
        self._views.pop(row, None)
        self._views[row] = latent
        if len(self._views) > REMEMBERED_ROWS:
            del self._views[next(iter(self._views))]

    def vet(self, latent: np.ndarray, row: int, distance: float) -> tuple[int, float, bool]:
        """Return a search's result, or else the nearest untried row, and whether it changed."""
        if row not in self._views or not self._tried(latent, [row]):
            return row, distance, False
        tried = self._tried(latent, list(self._views))
        if len(tried) == len(self._index):
            self._views.clear()
            return row, distance, False
        return *self._index.nearest(latent, excluding=tried), True

    def _tried(self, latent: np.ndarray, rows: list[int]) -> list[int]:
        """Return the rows that were copied from a view at least as like this one as they are."""
        views = np.stack([self._views[row] for row in rows])
        moved = mean_absolute_difference(views, latent)
        stuck = moved <= mean_absolute_difference(self._index.latents[rows], latent)
        return np.array(rows)[stuck].tolist()
