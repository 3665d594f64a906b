"""Keeps a tracked mask on one object, where SAM 2 also marks its look-alikes.

A ``Sighting`` tells where the object can be after the camera has turned.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

# Recordings do not tell it. Minecraft's is 70, Minetest's 72 and Doom's 74.
_VERTICAL_VIEW_DEGREES = 72.0
# How far walking may carry an object, beyond its own size: at once, and for each step unseen.
_SLACK_DEGREES = 2.0
_SLACK_DEGREES_PER_STEP = 0.4
_SLACK_SHARE_OF_TURN = 0.2  # A player's mouse sensitivity and field of view may be their own.
# A much larger thing in the same direction stands in front of the object.
_MOST_GROWTH = 1.6
# An object that seems to shrink faster is passing behind something.
_LEAST_SIZE_KEPT_PER_STEP = 0.95

# A fence's rail or a pole may cut an object by this share of the frame's width.
_GAP_WITHIN_AN_OBJECT = 0.015
_SPECK_SHARE = 0.1  # Of the largest piece.


@dataclass(frozen=True)
class Sighting:
    """Where an object was last seen.

    Attributes:
        direction: (pitch, yaw) degrees from the middle of the present frame, signed as actions are.
        radius_degrees: half of its longer side.
        slack_degrees: how wrong the direction may be by now.
    """

    direction: tuple[float, float]
    radius_degrees: float
    steps_ago: int = 0
    slack_degrees: float = _SLACK_DEGREES

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        """Take a 0/1 mask that is not empty."""
        focal_pixels = len(mask) / 2 / math.tan(math.radians(_VERTICAL_VIEW_DEGREES / 2))
        down, right = (np.argwhere(mask) + 0.5 - np.divide(mask.shape, 2)).T / focal_pixels
        angles = np.degrees([np.arctan2(down, np.hypot(1, right)), np.arctan(right)])
        pitch, yaw = (angles.min(1) + angles.max(1)) / 2
        return cls((pitch, yaw), np.ptp(angles, axis=1).max() / 2)

    def after(self, turn: np.ndarray, steps: int) -> Self:
        """Return it as seen once the camera has turned by (pitch, yaw) degrees."""
        pitch, yaw = self.direction - turn
        doubt = _SLACK_DEGREES_PER_STEP * steps + _SLACK_SHARE_OF_TURN * math.hypot(*turn)
        return replace(
            self,
            direction=(pitch, (yaw + 180) % 360 - 180),
            steps_ago=self.steps_ago + steps,
            slack_degrees=self.slack_degrees + doubt,
        )

    def renewed(self, mask: np.ndarray) -> Self:
        """Return the object's sighting in a mask that is not empty."""
        seen = self.of(mask)
        least = self.radius_degrees * _LEAST_SIZE_KEPT_PER_STEP**self.steps_ago
        return replace(seen, radius_degrees=max(seen.radius_degrees, least))

    def is_in_view(self, height: int, width: int) -> bool:
        """Whether its middle is within a frame of this shape."""
        half_height = math.tan(math.radians(_VERTICAL_VIEW_DEGREES / 2))
        limits = np.degrees(np.arctan([half_height, half_height * width / height]))
        return bool((np.abs(self.direction) < limits).all())

    def degrees_to(self, other: Sighting) -> float:
        return math.dist(self.direction, other.direction)

    def could_be(self, other: Sighting) -> bool:
        slack = self.slack_degrees
        is_near = self.degrees_to(other) < self.radius_degrees + slack
        return is_near and other.radius_degrees < _MOST_GROWTH * self.radius_degrees + slack / 2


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
