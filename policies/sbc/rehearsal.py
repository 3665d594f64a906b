"""Lets a demonstration's frame search the others, as an agent in a scene that is new to them.

A demonstration that replays the searcher's own scene would be followed perfectly and for ever,
which says nothing about a new scene. So such repeats are hidden, like the searcher itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from policies.sbc.search import mean_absolute_difference
from policies.sbc.table import Table

#: A repeat comes this near to most of a play's frames, as a share of how far apart they are.
REPEAT_SHARE = 0.3
#: And the search finds it at most this far, as a share of the distance to what is no repeat.
REPEAT_LEAD = 0.7
#: While a smaller share of the searches finds repeats, they are chance, which an agent has too.
CHANCE_SHARE = 0.1

_MOST_REPEATS = 24  # A play that more demonstrations share is how the game usually goes.
_PROBES = 8
_PROBED_REACH_STEPS = 256  # Two plays often agree for a few seconds, as in a dark tunnel.
_SCENE_KEYS = ("engine", "task", "seed", "engine_options", "reset_options")


class Follow(NamedTuple):
    """The rows from a frame on, and from the one that it found, until either side ends."""

    own: np.ndarray
    found: np.ndarray


def rehearse(table: Table, queries: Sequence[int], most_steps: int) -> list[Follow]:
    searcher = _Searcher(table, most_steps)
    nearest, unrepeated = zip(*map(searcher.search, queries), strict=True)
    are_repeats = np.not_equal(nearest, unrepeated).mean() >= CHANCE_SHARE
    follows = []
    for query, found in zip(queries, unrepeated if are_repeats else nearest, strict=True):
        steps = min(most_steps, *(table.rows_beside(row).stop - row for row in (query, found)))
        follows.append(Follow(query + np.arange(steps), found + np.arange(steps)))
    return follows


class _Searcher:
    def __init__(self, table: Table, most_steps: int) -> None:
        self._table, self._most_steps = table, most_steps

    def search(self, query: int) -> tuple[int, int]:
        """Return the nearest row in another scene, and the nearest that is in no repeat."""
        first = None
        # With no other play to search, only the stretches round the frame and its repeats hide.
        for whole in (True, False):
            hidden = np.zeros(len(self._table), bool)
            hidden[self._hiding(query, query, whole)] = True
            same_scene = False
            for _ in range(_MOST_REPEATS):
                if hidden.all():
                    break
                found, distance = self._table.index.nearest(self._table.latents[query], hidden)
                first = first or (found, distance)
                if whole and self._share_a_scene(query, found):
                    same_scene = True
                elif not self._looks_repeated(query, found):
                    if same_scene:  # That is no chance, however seldom it happens.
                        return found, found
                    return first[0], found if first[1] <= REPEAT_LEAD * distance else first[0]
                hidden[self._hiding(query, found, whole)] = True
            else:
                break
        assert first is not None
        return first[0], first[0]

    def _hiding(self, query: int, row: int, whole: bool) -> slice:
        rows = self._table.rows_beside(row)
        if whole:
            return slice(rows.start, rows.stop)
        # A play that repeats within one demonstration is no longer than the gap between the two.
        steps = abs(row - query) if row != query and query in rows else len(rows)
        return self._stretch(row, min(steps // 4, self._most_steps))

    def _stretch(self, row: int, reach: int) -> slice:
        rows = self._table.rows_beside(row)
        return slice(max(row - reach, rows.start), min(row + reach + 1, rows.stop))

    def _share_a_scene(self, *rows: int) -> bool:
        first, second = (self._table.origin(row)[0].metadata for row in rows)
        is_same = all(first.get(key) == second.get(key) for key in _SCENE_KEYS)
        return is_same and first.get("seed") is not None

    def _looks_repeated(self, query: int, found: int) -> bool:
        """Let frames round the query seek their like round what it found, at whatever pace."""
        from policies.sbc import scan

        latents, reach = self._table.latents, _PROBED_REACH_STEPS
        own, other = self._stretch(query, reach), self._stretch(found, reach)
        before = min(query - own.start, found - other.start)
        after = min(own.stop - query, other.stop - found)
        if query in self._table.rows_beside(found):  # The two stretches must not meet.
            half = min(abs(found - query) // 2, reach)
            before, after, other = min(before, half), min(after, half), self._stretch(found, half)
        if before + after < _PROBES:
            return False
        rows = np.linspace(query - before, query + after - 1, _PROBES).astype(int)
        probes = np.asarray(latents[rows], np.float32)
        spread = mean_absolute_difference(probes[:, None], probes).mean()
        others = np.arange(other.start, other.stop)
        totals = [scan.nearest_row(scan.readable(latents), others, probe)[1] for probe in probes]
        return bool(np.median(totals) / latents.shape[1] < REPEAT_SHARE * spread)
