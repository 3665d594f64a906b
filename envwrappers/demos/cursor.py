"""Draws the mouse cursor, which OpenAI's videos leave out."""

from __future__ import annotations

import numpy as np

from envwrappers.demos.lines import WINDOW_HEIGHT

# White with a black edge, within the 16x16 pixels of VPT's cursor. The tip is at the top left.
_ARROW = np.array(
    [
        list(row.ljust(16))
        for row in (
            "#",
            "##",
            "#o#",
            "#oo#",
            "#ooo#",
            "#oooo#",
            "#ooooo#",
            "#oooooo#",
            "#ooooooo#",
            "#oooooooo#",
            "#ooooo#####",
            "#oo#oo#",
            "#o# #oo#",
            "##  #oo#",
            "#    #oo#",
            "      ##",
        )
    ]
)
_ROWS, _COLUMNS = np.nonzero(_ARROW != " ")
_GREYS = np.where(_ARROW[_ROWS, _COLUMNS] == "o", 255, 0).astype(np.uint8)


def draw_cursor(frame: np.ndarray, window_x: float, window_y: float) -> None:
    """Draw on the frame, where VPT's loader would, cropping at all four edges."""
    height, width, _ = frame.shape
    left, top = (int(position * (height / WINDOW_HEIGHT)) for position in (window_x, window_y))
    if -len(_ARROW) < left < width and -len(_ARROW) < top < height:
        rows, columns = _ROWS + top, _COLUMNS + left
        shown = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        frame[rows[shown], columns[shown]] = _GREYS[shown, None]
