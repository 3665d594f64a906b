"""Chooses the object that a player aims at, among SAM 2's answers to several prompts.

A lone point gives a patch of a textured object, or the ground if it falls through a gap. A fixed
box cuts a near object and swallows a far one's neighbours. So both are tried, and the answers
compete. What the interaction changed tells an ore from the block under it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from envwrappers.goals import mask_iou

#: (x, y), in fractions of the frame.
Point = tuple[float, float]

# Half the (width, height) of each first box: squares on a wide frame, up to its whole height.
_HALF_BOXES = ((0.12, 0.21), (0.2, 0.35), (0.28, 0.5))
_REFINEMENTS = 3
_MARGIN_ALONE, _MARGIN_WITH_POINT = 0.05, 0.1
_SPECK_SHARE = 0.15  # Of the largest piece.
_AIM_REACH = 0.03
_LEAST_SHARE_OF_AIM = 0.2
_BACKDROP_WIDTH_SHARE = 0.75
_SIZE_WEIGHT = 0.3  # SAM 2 is as sure of a part as of the whole.
_LEAST_AGREEMENT = 0.5
_CHANGE_WEIGHT = 0.5
_CHANGE_BY_CHANCE = 0.1
_CHANGE_GRID = 128
_CHANGE_REACH_CELLS = 4  # About how far a step's walking and turning carry the picture.
_CHANGE_LEVELS = 8


@dataclass(frozen=True)
class Answer:
    """A mask as (row, column) logits, with SAM 2's own estimate of its IoU."""

    logits: np.ndarray
    predicted_iou: float


#: Returns SAM 2's answers to a box's two corners, a point, or both.
Ask = Callable[[np.ndarray | None, Point | None], list[Answer]]


def changes_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return a coarse 0/1 grid of where either frame has a colour that the other lacks nearby."""
    small = [
        cv2.blur(cv2.resize(frame, (_CHANGE_GRID,) * 2, interpolation=cv2.INTER_AREA), (3, 3))
        for frame in (before, after)
    ]
    near = np.ones((2 * _CHANGE_REACH_CELLS + 1,) * 2, np.uint8)
    beyond = [
        np.maximum(cv2.subtract(a, cv2.dilate(b, near)), cv2.subtract(cv2.erode(b, near), a))
        for a, b in (small, small[::-1])
    ]
    return (np.max(beyond, axis=(0, -1)) > _CHANGE_LEVELS).astype(np.float32)


def aimed_object(ask: Ask, aim: Point, is_place: bool, changes: np.ndarray | None) -> Answer:
    """Return the best answer. Only a place, such as a sea, may be as wide as the frame."""
    # SAM 2 answers a lone point with a whole, a part and a detail.
    whole = max(ask(None, aim), key=lambda x: (is_place or not _is_wide(x), (x.logits > 0).sum()))
    boxes = [np.clip(aim + np.outer([-1, 1], half), 0, 1) for half in _HALF_BOXES]
    answers = [_refined(ask, box, None) for box in (_box_round(whole, _MARGIN_ALONE), *boxes)]
    answers += [
        _refined(ask, box, aim) for box in (_box_round(whole, _MARGIN_WITH_POINT), boxes[1])
    ]
    return best_answer(answers, aim, is_place, changes)


def standing_object(ask: Ask, aim: Point, boxes: Sequence[Sequence[float]]) -> Answer | None:
    """Return the largest thing that both a box and the point alone bring out, if there is one.

    SAM 2 fills any box with something, be it the floor round a small item or a wall before it.
    """
    by_point = [answer.logits > 0 for answer in ask(None, aim)]
    by_box = [ask(np.clip(box, 0, 1).reshape(2, 2), aim)[0] for box in boxes]
    agreed = [
        answer
        for answer in by_box
        if any(mask_iou(answer.logits > 0, mask) >= _LEAST_AGREEMENT for mask in by_point)
    ]
    return max(agreed, key=lambda answer: (answer.logits > 0).sum(), default=None)


def best_answer(
    answers: Sequence[Answer], aim: Point, is_place: bool, changes: np.ndarray | None
) -> Answer:
    """Prefer no backdrop, then what lies at the aim, then what is sure, large and changed."""

    def merit(answer: Answer) -> tuple[bool, bool, bool, float]:
        logits, area = answer.logits, (answer.logits > 0).mean()
        stability = (logits > 1).sum() / max((logits > -1).sum(), 1)
        sureness = answer.predicted_iou * stability + _SIZE_WEIGHT * math.log(area or 1)
        if changes is not None and area:
            changed = cv2.resize(changes, logits.shape[::-1])[logits > 0].mean()
            sureness += _CHANGE_WEIGHT * math.log(changed + _CHANGE_BY_CHANCE)
        return area > 0, is_place or not _is_wide(answer), _lies_at(answer, aim), sureness

    return max(answers, key=merit)


def _refined(ask: Ask, box: np.ndarray, point: Point | None) -> Answer:
    """Ask again with a box a little larger than the last answer, which lets a cut object grow."""
    for _ in range(_REFINEMENTS):
        (answer,) = ask(box, point)
        box = _box_round(answer, _MARGIN_WITH_POINT if point else _MARGIN_ALONE)
    return answer


def _box_round(answer: Answer, margin: float) -> np.ndarray:
    """Leave specks out, or the box would run away into the ground."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats((answer.logits > 0).view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    kept = np.isin(pieces, 1 + np.flatnonzero(areas > _SPECK_SHARE * areas.max(initial=0)))
    left, top, width, height = cv2.boundingRect(kept.view(np.uint8))
    corners = np.add([left, top], np.outer([-margin, 1 + margin], [width, height]))
    return np.clip(corners / pieces.shape[::-1], 0, 1)


def _is_wide(answer: Answer) -> bool:
    return bool((answer.logits > 0).any(0).mean() > _BACKDROP_WIDTH_SHARE)


def _lies_at(answer: Answer, aim: Point) -> bool:
    """The aim itself may fall through a rail or a fence, so its surroundings count."""
    reach = np.add(aim, [[-_AIM_REACH], [_AIM_REACH]]).clip(0, 1) * answer.logits.shape[::-1]
    (left, top), (right, bottom) = reach.round().astype(int)
    return bool((answer.logits[top:bottom, left:right] > 0).mean() > _LEAST_SHARE_OF_AIM)
