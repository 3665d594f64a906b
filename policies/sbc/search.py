"""Exact nearest-neighbour search by mean absolute difference."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def mean_absolute_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return S-BC's distance along the last axis: L1, divided by the latent's size."""
    return np.abs(np.subtract(first, second, dtype=np.float32)).mean(-1, dtype=np.float64)


class LatentIndex:
    """Searches a (rows, size) array. Float16 and float32 are not copied; others become float32.

    >>> LatentIndex([[0.0, 0.0], [1.0, 2.0], [4.0, 4.0]]).nearest([1.0, 3.0])
    (1, 0.5)
    """

    def __init__(self, latents: ArrayLike) -> None:
        array = np.asanyarray(latents)
        if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "fiu":
            raise ValueError(
                "Latents are numbers of shape (rows, size), with at least one of each; "
                f"got {array.dtype} {array.shape}."
            )
        self.latents = array if array.dtype in (np.float16, np.float32) else array.astype("float32")
        is_half = self.latents.dtype == np.float16
        self._scanned = self.latents.view(np.uint16 if is_half else np.float32, np.ndarray)
        self._scanned.flags.writeable = False  # One compiled scan then serves files and arrays.

    def __len__(self) -> int:
        return len(self.latents)

    def nearest(
        self, query: ArrayLike, excluding: Sequence[int] | slice | None = None
    ) -> tuple[int, float]:
        """Return the nearest row and its distance. Of equally near rows, the first wins.

        Args:
            query: (size,), read as float32.
            excluding: rows to pass over. So are rows that hold NaN or infinity.
        """
        from policies.sbc.scan import nearest_row

        size = self.latents.shape[1]
        vector = np.array(query, np.float32)
        if vector.shape != (size,):
            raise ValueError(f"A query has shape ({size},), like a row; got {vector.shape}.")
        if not np.isfinite(vector).all():
            raise ValueError("The query holds NaN or infinity.")
        excluded = np.zeros(len(self), bool)
        if excluding is not None:
            excluded[excluding if isinstance(excluding, slice) else list(excluding)] = True
        row, total = nearest_row(self._scanned, vector, excluded)
        if row < 0:
            raise ValueError("Every row is excluded, or holds NaN or infinity.")
        return row, total / size
