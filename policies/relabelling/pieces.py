"""Keeps a tracked mask on one object, where SAM 2 also marks its look-alikes."""

from __future__ import annotations

import math

import cv2
import numpy as np

from policies.relabelling.sightings import Sighting

# A fence's rail or a pole may cut an object by this share of the frame's width.
_GAP_WITHIN_AN_OBJECT = 0.015
_SPECK_SHARE = 0.1  # Of the largest piece.


def pieces_of(mask: np.ndarray) -> list[np.ndarray]:
    """Return a 0/1 mask's separate parts, without its specks."""
    gap = max(round(_GAP_WITHIN_AN_OBJECT * mask.shape[1]), 1) + 1
    _, pieces = cv2.connectedComponents(cv2.dilate(mask, np.ones((gap, gap), np.uint8)))
    areas = np.bincount(pieces[mask > 0], minlength=1)
    return [mask * (pieces == each) for each in np.flatnonzero(areas > _SPECK_SHARE * areas.max())]


def nearest_piece(mask: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Return the piece of a 0/1 mask whose centre is nearest to that of one that is not empty."""
    was_at = np.argwhere(previous).mean(0)
    return min(
        pieces_of(mask), key=lambda x: math.dist(np.argwhere(x).mean(0), was_at), default=mask
    )


def expected_pieces(mask: np.ndarray, expected: Sighting) -> np.ndarray:
    """Return what could be the object: the nearest piece, and any other within its old bounds."""
    seen = [(Sighting.of(piece), piece) for piece in pieces_of(mask)]
    possible = [(expected.degrees_to(at), piece) for at, piece in seen if expected.could_be(at)]
    reach = max(min((away for away, _ in possible), default=0), expected.radius_degrees)
    return sum((piece for away, piece in possible if away <= reach), np.zeros_like(mask))
