"""Chooses, from a sample of the rows, the codes that give ``CodeSieve`` tight bounds."""

from __future__ import annotations

import numpy as np

from policies.sbc import scan

GROUP = 4

_SAMPLE_ROWS = 1024
_SAMPLE_VALUES = 2**22
_OUTLIER_SHARE = 0.002
_MAX_COLUMNS_TO_GROUP = 8192  # Their correlations take 256 MB for a moment.
# Averaging four unrelated columns keeps half of a distance, which rules out too little.
_LEAST_KEPT_SHARE = 0.65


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
