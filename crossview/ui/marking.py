"""The goal view, and the object that is marked on it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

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
        is_goal: the agent has been given this mask.
    """

    source: Literal["task", "frame", "camera", "upload"]
    view: np.ndarray
    objects: np.ndarray | None = None
    step: int | None = None
    mask: np.ndarray | None = None
    number: int | None = None
    is_goal: bool = False

    @functools.cached_property
    def jpeg(self) -> bytes:
        return pictures.to_jpeg(pictures.with_mask(self.view, self.mask))

    def marked_by_engine(self, mark: Mark) -> GoalView | None:
        """Mark the object under a lone click, if the engine knows one there."""
        if self.objects is None or len(mark.clicks) != 1 or mark.box or mark.excluded:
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
        box = self._in_pixels(mark.box).ravel() if mark.box else None
        marks = Marks(self._in_pixels(mark.clicks), box, self._in_pixels(mark.excluded))
        return self._with(prompter.load_segmenter().segment(self.view, marks))

    def marked_by_words(self, text: str, prompter: GoalPrompter) -> GoalView:
        marks = prompter.load_pointer().locate(self.view, text)
        return self._with(prompter.load_segmenter().segment(self.view, marks))

    def object_meant(self) -> int | None:
        """Return the engine's object that the mask is, or that fills most of SAM 2's mask."""
        if self.number is not None or self.objects is None or self.mask is None:
            return self.number
        counts = np.bincount(self.objects[self.mask > 0])
        return int(counts.argmax()) or None if 2 * counts.max() > counts.sum() else None

    def _with(self, mask: np.ndarray, number: int | None = None) -> GoalView:
        return replace(self, mask=mask, number=number, is_goal=False)

    def _in_pixels(self, fractions: tuple) -> np.ndarray:
        size = np.array(self.view.shape[1::-1])
        return np.minimum(np.reshape(fractions, (-1, 2)) * size, size - 1)
