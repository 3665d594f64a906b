"""Keeps a tracked mask on one object, where SAM 2 also marks its look-alikes."""

from __future__ import annotations

import cv2
import numpy as np

# A fence's rail or a pole may cut an object by this share of the frame's width.
_GAP_WITHIN_AN_OBJECT = 0.015
_SPECK_SHARE = 0.1  # Of the largest piece.


def nearest_piece(mask: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Return the piece of a 0/1 mask whose centre is nearest to that of one that is not empty."""
    gap = max(round(_GAP_WITHIN_AN_OBJECT * mask.shape[1]), 1) + 1
    _, pieces, _, centres = cv2.connectedComponentsWithStats(
        cv2.dilate(mask, np.ones((gap, gap), np.uint8))
    )
    areas = np.bincount(pieces[mask > 0], minlength=1)
    candidates = np.flatnonzero(areas > _SPECK_SHARE * areas.max())
    if len(candidates) == 0:
        return mask
    was_at = np.argwhere(previous).mean(0)[::-1]
    nearest = candidates[np.linalg.norm(centres[candidates] - was_at, axis=1).argmin()]
    return mask * (pieces == nearest)
