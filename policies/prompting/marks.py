"""What a person or a pointer marks on an image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

MAX_CLICKS = 64
MAX_TEXT_CHARACTERS = 1000

Point = tuple[float, float]


@dataclass(frozen=True, init=False)
class Marks:
    """Clicks and a box, in pixels from the image's top left corner, x before y.

    Args:
        clicks: one (x, y) on the object, or several.
        box: two opposite corners round it, as (x0, y0, x1, y1), dragged in any direction.
        excluded: clicks on what the mask should leave out.

    >>> Marks((3, 4), box=(9, 8, 1, 2))
    Marks(clicks=((3.0, 4.0),), box=(1.0, 2.0, 9.0, 8.0), excluded=())
    """

    clicks: tuple[Point, ...]
    box: tuple[float, float, float, float] | None
    excluded: tuple[Point, ...]

    def __init__(
        self, clicks: ArrayLike = (), box: ArrayLike | None = None, excluded: ArrayLike = ()
    ) -> None:
        object.__setattr__(self, "clicks", _points(clicks, "A click is (x, y)"))
        object.__setattr__(self, "box", None if box is None else _box(box))
        object.__setattr__(self, "excluded", _points(excluded, "An excluded click is (x, y)"))
        if not (self.clicks or self.box):
            raise ValueError("Give a click on the object, or a box round it.")

    def within(self, width: int, height: int) -> Marks:
        """Return the marks with the box cut to an image. A click outside it is an error."""
        image = f"the image, which is {width} wide and {height} high"
        for x, y in self.clicks + self.excluded:
            if not (0 <= x < width and 0 <= y < height):
                raise ValueError(f"The click at x={x:g}, y={y:g} is outside {image}.")
        if self.box is None:
            return self
        x0, y0, x1, y1 = box = np.clip(self.box, 0, (width, height) * 2)
        if x0 == x1 or y0 == y1:
            raise ValueError(f"The box {self.box} is outside {image}.")
        return Marks(self.clicks, box, self.excluded)


class Pointer(Protocol):
    """Finds what words describe."""

    def locate(self, image: ArrayLike, text: str) -> Marks:
        """Return where the object is, or raise ``GoalNotFound``."""


def checked_text(
    text: Any, advice: str = "Describe the object in words, such as 'the chest'"
) -> str:
    """Return a description on one line."""
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{advice}, not {text!r}.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"The description is over the limit of {MAX_TEXT_CHARACTERS} characters.")
    return " ".join(text.split())


def _points(values: ArrayLike, form: str) -> tuple[Point, ...]:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.size > 2 * MAX_CLICKS:
        raise ValueError(f"There are more clicks than the limit of {MAX_CLICKS}.")
    in_pairs = numbers.shape[1:] in ((), (2,)) and numbers.size % 2 == 0
    if not (in_pairs and np.isfinite(numbers).all()):
        raise ValueError(f"{form} in pixels, not {values!r}.")
    return tuple((x, y) for x, y in numbers.reshape(-1, 2).tolist())


def _box(values: ArrayLike) -> tuple[float, float, float, float]:
    form = "A box is (x0, y0, x1, y1)"
    if len(corners := _points(values, form)) != 2:
        raise ValueError(f"{form} in pixels, not {values!r}.")
    (x0, x1), (y0, y1) = map(sorted, zip(*corners, strict=True))
    if x0 == x1 or y0 == y1:
        raise ValueError(f"The box {values!r} has no area. {form}: two opposite corners.")
    return x0, y0, x1, y1
