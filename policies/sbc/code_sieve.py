"""Rules rows out on a CPU, by lower bounds on their distances that take few bytes to read.

Each value has a one-byte code. A row's distance is at least that of its codes, less what rounding
and clipping moved it. Columns that vary together are also averaged in fours, and those again in
fours: the distance of such sums is never more than that of their terms, and is most of it when
the terms agree. A search reads the shortest codes of all rows, and longer ones of fewer and fewer.

The data only decide how tight the bounds are. They hold for any lows, step and groups.
"""

from __future__ import annotations

import contextlib
import math
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from envwrappers.runtime.progress import track
from policies.sbc import scan

#: With fewer rows, finding the groups would take longer than they save.
LEAST_ROWS_TO_GROUP = 4096

_VALUES_AT_ONCE = 2**16
_LEAST_VALUES_FOR_PROGRESS = 2**29  # They take a few seconds.
_SLACK_BYTES = 8
# Far more than floating point can take from a bound: a share of each term, and steps per column.
_RELATIVE_ERROR = 1e-9
_ERROR_PER_COLUMN = 1e-3

GROUP = 4

_SAMPLE_ROWS = 1024
_SAMPLE_VALUES = 2**22
_OUTLIER_SHARE = 0.002
_MAX_COLUMNS_TO_GROUP = 8192  # Their correlations take 256 MB for a moment.
# Averaging four unrelated columns keeps half of a distance, which rules out too little.
_LEAST_KEPT_SHARE = 0.65


@dataclass(frozen=True)
class _Level:
    """Codes of one length.

    Attributes:
        merges: how many times a row was averaged in fours.
        slack: for each row, how much nearer it may be than its codes say, in their own units.
    """

    merges: int
    codes: np.ndarray
    slack: np.ndarray

    @property
    def columns(self) -> int:
        """How many of a row's values each code is the mean of."""
        return GROUP**self.merges


class CodeSieve:
    """Reads the rows once, a few at a time. Codes that pass ``max_bytes`` lie in files."""

    def __init__(self, latents: np.ndarray, max_bytes: int) -> None:
        count, size = latents.shape
        self._latents = scan.readable(latents)
        sample = sample_of(latents)
        self._lows, self._step = fit_range(sample)
        self._groups: list[tuple[np.ndarray, np.ndarray]] = []
        if count >= LEAST_ROWS_TO_GROUP:
            self._groups = fit_groups(self._place(sample.astype(latents.dtype))[0])
        self._levels: list[_Level] = []
        for merges in range(len(self._groups), -1, -1):
            width = scan.LINE_BYTES * math.ceil(size / GROUP**merges / scan.LINE_BYTES)
            level_bytes = count * (width + _SLACK_BYTES)
            max_bytes -= level_bytes
            with contextlib.suppress(OSError):  # Without these codes, searches are only slower.
                room = (
                    _zeros_in_memory(level_bytes) if max_bytes >= 0 else _zeros_on_disk(level_bytes)
                )
                codes, slack = np.split(room, [count * width])
                self._levels.append(_Level(merges, codes.reshape(count, width), slack.view(float)))
        if self._levels:
            self._encode(latents)

    def contenders(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        places, (clipped,) = self._place(query[None])
        means = self._merged(places)
        # Whatever was clipped from the query lies between it and every code.
        outside = clipped * (1 - _RELATIVE_ERROR) - _ERROR_PER_COLUMN * len(query)
        best = np.inf
        for level in self._levels:
            wanted = np.zeros_like(level.codes[:1])
            (moved,) = scan.round_into(wanted, means[level.merges])
            lowest, likeliest = scan.bounds(level.codes, level.slack, rows, wanted[0])
            _, distance = scan.nearest_row(self._latents, np.array([likeliest]), query)
            best = min(best, distance / self._step * (1 + _RELATIVE_ERROR))
            rows = scan.keep_within(rows, lowest, (best - outside) / level.columns + moved)
        return rows

    def _encode(self, latents: np.ndarray) -> None:
        stride = max(_VALUES_AT_ONCE // latents.shape[1], 1)
        starts: Iterable[int] = range(0, len(latents), stride)
        if latents.size >= _LEAST_VALUES_FOR_PROGRESS:
            starts = track(range(0, len(latents), stride), "Preparing the search")
        for start in starts:
            part = slice(start, start + stride)
            places, clipped = self._place(latents[part])
            means = self._merged(places)
            for level in self._levels:
                moved = scan.round_into(level.codes[part], means[level.merges])
                level.slack[part] = (moved + clipped / level.columns) * (1 + _RELATIVE_ERROR)

    def _place(self, latents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scan.place(scan.readable(np.ascontiguousarray(latents)), self._lows, self._step)

    def _merged(self, places: np.ndarray) -> list[np.ndarray]:
        """Return what the codes stand for after each number of merges, from none."""
        means = [places]
        for members, mirrored in self._groups:
            means.append(scan.merge(means[-1], members, mirrored))
        return means


def _zeros_in_memory(count: int) -> np.ndarray:
    # torch's arrays begin with a cache line, and numpy's do not.
    return torch.zeros(count, dtype=torch.uint8, device="cpu").numpy()


def _zeros_on_disk(count: int) -> np.ndarray:
    """Map a nameless file, whose pages the system can drop whenever it needs the memory."""
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # Writing to a map on a full disk kills the process.
            os.posix_fallocate(file.fileno(), 0, count)
        return np.asarray(np.memmap(file, np.uint8, "r+", shape=count))


def sample_of(latents: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows in float64, with zeros for values that are not finite."""
    count = min(len(latents), _SAMPLE_ROWS, 1 + _SAMPLE_VALUES // latents.shape[1])
    rows = latents[np.linspace(0, len(latents) - 1, count).astype(int)]
    return np.where(np.isfinite(rows), rows, 0).astype(np.float64)


def fit_range(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each column's value of code 0, and the step between codes, which all share."""
    low, high = np.quantile(sample, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE], axis=0)
    middle = (low + high) / 2
    reach = np.abs(np.clip(sample, low, high) - middle)

    def error(span: float) -> float:
        """A value is moved a quarter of a step by rounding, on average, and some by clipping."""
        return span / scan.TOP_CODE / 4 + np.maximum(reach - span / 2, 0).mean()

    span = float(min(np.quantile(high - low, [0.5, 0.9, 0.99, 1]), key=error)) or 1.0
    return middle - span / 2, span / scan.TOP_CODE


def fit_groups(places: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the arguments of each ``scan.merge`` that is worth doing, on the last one's result."""
    merges = []
    while GROUP * scan.LINE_BYTES <= places.shape[1] <= _MAX_COLUMNS_TO_GROUP:
        if places.shape[1] % GROUP:
            break
        centred = places - places.mean(0)
        pairs, signs = _pair_up(centred)
        pairs_of_pairs, pair_signs = _pair_up((centred[:, pairs] * signs).sum(-1))
        members = pairs[pairs_of_pairs].reshape(-1, GROUP)
        signs = (signs[pairs_of_pairs] * pair_signs[..., None]).reshape(-1, GROUP)
        kept = np.abs((centred[:, members] * signs).sum(-1)).sum()
        if kept <= _LEAST_KEPT_SHARE * np.abs(centred).sum():
            break
        merges.append((members, np.where(signs < 0, scan.TOP_CODE, 0).astype(np.float32)))
        places = scan.merge(places, *merges[-1])
    return merges


def _pair_up(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (pair, 2) columns, the most alike first, and the signs that make them agree."""
    unit = centred / (np.linalg.norm(centred, axis=0) + 1e-6)
    correlations = unit.T @ unit
    np.fill_diagonal(correlations, 0)
    free = np.ones(len(correlations), bool)
    pairs, signs = [], []
    for first in np.argsort([-np.abs(each).max() for each in correlations]):
        if free[first]:
            free[first] = False
            second = np.where(free, np.abs(correlations[first]), -1).argmax()
            free[second] = False
            pairs.append((first, second))
            signs.append((1, np.copysign(1, correlations[first, second])))
    return np.array(pairs, np.uint32), np.array(signs, np.float32)
