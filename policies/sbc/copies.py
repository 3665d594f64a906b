"""Finds demonstrations that are one recording stored again, be it byte for byte or re-encoded."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from policies.sbc.search import mean_absolute_difference
from policies.sbc.table import Table

#: A copy's latents are off by at most this share of how far they move within the recording. In
#: Doom at 160x90, H.264 moves vpt-nano's by 0.1 to 0.2 at its default quality, and 0.45 at CRF 35.
COPY_SHARE = 0.5

_COMPARED_ROWS = 32


def without_copies(parts: Sequence[Table]) -> list[Table]:
    """Return the demonstrations in their order, with only the best of each one's copies.

    Copies have the same actions at every step, and much the same pictures. The actions alone would
    not do, since one script may be played in many scenes.
    """
    by_actions: dict[bytes, list[Table]] = defaultdict(list)
    for part in parts:
        actions = part.buttons.tobytes() + part.camera.tobytes()
        by_actions[hashlib.sha256(actions).digest()].append(part)
    kept = {part for alike in by_actions.values() for part in _distinct(alike)}
    return [part for part in parts if part in kept]


def _distinct(alike: list[Table]) -> list[Table]:
    if len(alike) == 1:
        return alike
    rows = np.linspace(0, len(alike[0]) - 1, min(len(alike[0]), _COMPARED_ROWS)).astype(int)
    kept: list[Table] = []
    samples = np.empty((len(alike), len(rows), alike[0].latents.shape[1]), np.float32)
    for part in sorted(alike, key=_loss):
        sample = samples[len(kept)] = part.latents[rows]
        spread = mean_absolute_difference(sample[:, None], sample).mean()
        gaps = mean_absolute_difference(samples[: len(kept)], sample).mean(-1)
        if not (gaps <= COPY_SHARE * spread).any():
            kept.append(part)
    return kept


def _loss(part: Table) -> tuple[int, int]:
    """Order copies from the soundest. Of two videos of one play, the larger has lost less."""
    (entry,) = part.entries
    return len(entry.problems), -entry.video_bytes
