"""Exact nearest-neighbour search by mean absolute difference."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike

from policies.fast.precision import checked_device

#: All the codes of 390,000 rows of 1,024.
MAX_CODE_BYTES = 2**29

_VALUES_AT_ONCE = 2**25  # Their differences take 128 MB.


def mean_absolute_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return S-BC's distance along the last axis: L1, divided by the latent's size."""
    return np.abs(np.subtract(first, second, dtype=np.float32)).mean(-1, dtype=np.float64)


class Sieve(Protocol):
    """Quickly rules out most rows."""

    def contenders(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return some of these rows, in their order, including all that are nearest."""


class LatentIndex:
    """Searches a (rows, size) array. Float16 and float32 are not copied; others become float32.

    The first search makes codes of the rows, or copies them to the GPU. They must not change after.

    Args:
        max_code_bytes: a cap on the memory for codes. The rest are mapped from a temporary file.

    >>> LatentIndex([[0.0, 0.0], [1.0, 2.0], [4.0, 4.0]]).nearest([1.0, 3.0])
    (1, 0.5)
    """

    def __init__(
        self,
        latents: ArrayLike,
        device: str | torch.device = "cpu",
        max_code_bytes: int = MAX_CODE_BYTES,
    ) -> None:
        array = np.asanyarray(latents)
        if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "fiu":
            raise ValueError(
                "Latents are numbers of shape (rows, size), with at least one of each; "
                f"got {array.dtype} {array.shape}."
            )
        self.latents = array if array.dtype in (np.float16, np.float32) else array.astype("float32")
        self.device = checked_device(device)
        self._max_code_bytes = max_code_bytes

    def __len__(self) -> int:
        return len(self.latents)

    def nearest(
        self, query: ArrayLike, excluding: Sequence[int] | slice | np.ndarray | None = None
    ) -> tuple[int, float]:
        """Return the nearest row and its distance. Of equally near rows, the first wins.

        Args:
            query: (size,), read as float32.
            excluding: rows to pass over, or a mask of them. So are those with NaN or infinity.
        """
        from policies.sbc import scan

        size = self.latents.shape[1]
        vector = np.array(query, np.float32)
        if vector.shape != (size,):
            raise ValueError(f"A query has shape ({size},), like a row; got {vector.shape}.")
        if not np.isfinite(vector).all():
            raise ValueError("The query holds NaN or infinity.")
        if len(rows := self._rows_but(excluding)):
            rows = self._sieve.contenders(vector, rows)
            row, total = scan.nearest_row(scan.readable(self.latents), rows, vector)
            if row >= 0:
                return row, total / size
        raise ValueError("Every row is excluded, or holds NaN or infinity.")

    def _rows_but(self, excluded: Sequence[int] | slice | np.ndarray | None) -> np.ndarray:
        if excluded is None:
            return self._all_rows
        allowed = np.ones(len(self), bool)
        if isinstance(excluded, slice) or (isinstance(excluded, np.ndarray) and excluded.size):
            allowed[excluded] = False
        else:
            allowed[list(excluded)] = False
        return np.flatnonzero(allowed)

    @functools.cached_property
    def _all_rows(self) -> np.ndarray:
        return np.arange(len(self))

    @functools.cached_property
    def _sieve(self) -> Sieve:
        if self.device.type != "cpu":
            return DeviceSieve(self.latents, self.device)
        from policies.sbc.code_sieve import CodeSieve

        return CodeSieve(self.latents, self._max_code_bytes)


class DeviceSieve:
    """Holds a copy of the rows on a GPU, which has the bandwidth to measure them all."""

    def __init__(self, latents: np.ndarray, device: torch.device) -> None:
        self._device = device
        count, size = latents.shape
        stride = max(_VALUES_AT_ONCE // size, 1)
        self._parts = [
            torch.from_numpy(np.array(latents[start : start + stride])).to(device)
            for start in range(0, count, stride)
        ]
        # Summed in float32 in any order, a distance is within half of this of the true one.
        self._allowance = 1 + 2 * (size + 1) * float(np.finfo(np.float32).eps)

    @torch.inference_mode()
    def contenders(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        wanted = torch.from_numpy(query).to(self._device)
        rough = torch.cat([torch.linalg.vector_norm(x - wanted, 1, dim=1) for x in self._parts])
        chosen = torch.from_numpy(rows).to(self._device)
        rough = rough[chosen].nan_to_num(torch.inf, torch.inf)
        return chosen[rough <= rough.min() * self._allowance].cpu().numpy()
