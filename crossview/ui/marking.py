"""The goal view, and the object that is marked on it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crossview.ui import pictures
from crossview.ui.messages import Mark
from policies.prompting import GoalPrompter, Marks

#: A click this near an object, as a share of the view's width, is meant for it.
_NEAR_MISS = 0.01


@dataclass(frozen=True, eq=False)
class GoalView:
    """A picture to mark.

    Attributes:
        objects: the engine's object map of it, where there is one.
        step: which of the agent's frames it is.
        number: the marked object's in ``objects``, if the mask is the engine's.
        marks: what SAM 2 made the mask from.
        is_goal: the agent has been given this mask.
    """

    source: Literal["task", "frame", "camera", "upload"]
    view: np.ndarray
    objects: np.ndarray | None = None
    step: int | None = None
    mask: np.ndarray | None = None
    number: int | None = None
    marks: Marks | None = None
    interaction: str | None = None
    is_goal: bool = False

    @functools.cached_property
    def jpeg(self) -> bytes:
        return pictures.to_jpeg(pictures.with_mask(self.view, self.mask))

    def marked_by_engine(self, mark: Mark) -> GoalView | None:
        """Mark the object under a lone click, if the engine knows one there."""
        if self.objects is None or len(mark.clicks) != 1 or mark.box or mark.excluded:
            return None
        if mark.refines and self.mask is not None:
            return None
        [(x, y)] = self._in_pixels(mark.clicks).astype(int)
        reach = round(_NEAR_MISS * self.objects.shape[1])
        top, left = max(y - reach, 0), max(x - reach, 0)
        near = self.objects[top : y + reach + 1, left : x + reach + 1]
        rows, columns = near.nonzero()
        if not len(rows):
            return None
        nearest = np.hypot(rows + top - y, columns + left - x).argmin()
        number = int(near[rows[nearest], columns[nearest]])
        return self._with((self.objects == number).astype(np.uint8), number)

    def marked_by_sam(self, mark: Mark, prompter: GoalPrompter) -> GoalView:
        clicks, excluded = self._in_pixels(mark.clicks), self._in_pixels(mark.excluded)
        box: ArrayLike | None = self._in_pixels(mark.box).ravel() if mark.box else None
        if mark.refines and self.mask is not None:
            old = self.marks or Marks(_deepest_point(self.mask, excluded))
            box = old.box
            clicks = np.array([*old.clicks, *clicks])
            excluded = np.array([*old.excluded, *excluded])
        return self._segmented(Marks(clicks, box, excluded), prompter)

    def marked_by_words(self, text: str, prompter: GoalPrompter) -> GoalView:
        return self._segmented(prompter.load_pointer().locate(self.view, text), prompter)

    def object_meant(self) -> int | None:
        """Return the engine's object that the mask is, or that fills most of SAM 2's mask."""
        if self.number is not None or self.objects is None or self.mask is None:
            return self.number
        counts = np.bincount(self.objects[self.mask > 0])
        return int(counts.argmax()) or None if 2 * counts.max() > counts.sum() else None

    def _segmented(self, marks: Marks, prompter: GoalPrompter) -> GoalView:
        mask = prompter.load_segmenter().segment(self.view, marks)
        return replace(self._with(mask), marks=marks)

    def _with(self, mask: np.ndarray, number: int | None = None) -> GoalView:
        return GoalView(self.source, self.view, self.objects, self.step, mask, number)

    def _in_pixels(self, fractions: tuple) -> np.ndarray:
        size = np.array(self.view.shape[1::-1])
        return np.minimum(np.reshape(fractions, (-1, 2)) * size, size - 1)


def _deepest_point(mask: np.ndarray, excluded: np.ndarray) -> tuple[int, int]:
    """Return the (x, y) that stands for a mask: furthest from its edge and the excluded points."""
    inside = np.pad(mask, 1)
    for x, y in excluded.astype(int):
        inside[y + 1, x + 1] = 0
    _, _, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1])
    return x, y
