"""Chooses the thresholds from the demonstrations alone.

It rehearses: frames of each demonstration search the other demonstrations, and both then play on
side by side. That shows how soon copied actions stop resembling the ones that were really taken,
and what distances are usual meanwhile.
"""

from __future__ import annotations

import numpy as np

from envwrappers.codec import CAMERA_BINS, degrees_to_bins
from policies.sbc.rehearsal import Follow, rehearse
from policies.sbc.search import mean_absolute_difference
from policies.sbc.settings import AUTHORS_THRESHOLDS, Thresholds
from policies.sbc.table import Table

#: A follow may add this share to a fresh search's errors, and lose this share of its lead over
#: copying a frame at random. Where searches are seldom wrong, their few errors decide the episode.
TOLERATED_LOSS = 0.1
#: Bounds on the longest follow.
FOLLOW_STEPS_RANGE = (1, AUTHORS_THRESHOLDS.longest_follow_steps)
#: The shortest follow and the patience, as shares of the longest. These are the authors' ratios.
SHORTEST_FOLLOW_SHARE = 1 / 2
PATIENCE_SHARE = 1 / 16
#: The divergence floor, as a quantile of the distances that searches find.
FLOOR_QUANTILE = 0.5
#: The divergence factor, as a quantile of how much the distance grows during follows.
FACTOR_QUANTILE = 0.75
#: The hard distance, as a quantile of the distances during follows.
HARD_QUANTILE = 0.9
#: One axis of the camera, from still to full speed, counts as much as this many wrong buttons.
CAMERA_WEIGHT = 1.0

#: The searches compare about this many values in all, unless that would make them too few.
COMPARED_VALUES = 2e10
SEARCHES_RANGE = (96, 1024)

_LEAST_DISTANCE = 1e-6  # Between identical demonstrations, a perfect follow has not diverged.


def calibrate(table: Table) -> Thresholds:
    """Return thresholds for these latents. The same table always gives the same ones."""
    if len(table) == 1:
        return AUTHORS_THRESHOLDS  # Nothing can be followed, so they are never consulted.
    searches = min(int(np.clip(COMPARED_VALUES / table.latents.size, *SEARCHES_RANGE)), len(table))
    rng = np.random.default_rng(0)
    queries = rng.choice(len(table), searches, replace=False)
    follows = rehearse(table, queries.tolist(), FOLLOW_STEPS_RANGE[1])
    longest = _longest_follow_steps(table, follows, rng)

    # The step after a follow's last is included, so that a follow of one step also has a growth.
    distances = [
        mean_absolute_difference(*(table.latents[rows[: longest + 1]] for rows in follow))
        for follow in follows
    ]
    distances = [np.maximum(each, _LEAST_DISTANCE) for each in distances]
    growth = np.concatenate([[1.0], *(each[1:] / each[0] for each in distances)])
    return Thresholds(
        longest_follow_steps=longest,
        shortest_follow_steps=max(round(SHORTEST_FOLLOW_SHARE * longest), 1),
        divergence_factor=max(float(np.quantile(growth, FACTOR_QUANTILE)), 1.0),
        divergence_floor=float(np.quantile([each[0] for each in distances], FLOOR_QUANTILE)),
        patience_steps=max(round(PATIENCE_SHARE * longest), 1),
        hard_distance=float(np.quantile(np.concatenate(distances), HARD_QUANTILE))
        + _LEAST_DISTANCE,
    )


def _longest_follow_steps(table: Table, follows: list[Follow], rng: np.random.Generator) -> int:
    """Return how long a follow's actions stay, on average, nearly as right as its first."""
    fewest, most = FOLLOW_STEPS_RANGE
    errors, counts = np.zeros(most), np.zeros(most)
    for own, found in follows:
        errors[: len(own)] += _action_errors(table, own, found)
        counts[: len(own)] += 1
    mean_so_far = errors.cumsum() / counts.cumsum()
    by_chance = _action_errors(table, *rng.integers(len(table), size=(2, 4096))).mean()
    lead = by_chance - mean_so_far[0]
    if lead <= 0:  # Searching does not help, so at least keep the behaviour coherent.
        return most
    tolerated = TOLERATED_LOSS * min(lead, mean_so_far[0])
    too_wrong = np.flatnonzero(mean_so_far > mean_so_far[0] + tolerated)
    return max(int(too_wrong[0]), fewest) if len(too_wrong) else most


def _action_errors(table: Table, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Count wrong buttons and camera bins. VPT's bins are fine near zero, where aiming happens."""
    bins = np.abs(degrees_to_bins(table.camera[rows]) - degrees_to_bins(table.camera[others]))
    buttons = table.buttons[rows] != table.buttons[others]
    return buttons.sum(-1) + CAMERA_WEIGHT * bins.sum(-1) / (CAMERA_BINS // 2)
