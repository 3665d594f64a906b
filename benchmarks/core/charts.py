"""The look that the reports' figures share."""

from __future__ import annotations

import io
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import matplotlib.figure

_WIDTH_INCHES = 11
_DOTS_PER_INCH = 150
_PANELS_PER_ROW = 3


def new_chart(height_inches: float, rows: int = 1, columns: int = 1, **sharing: Any) -> Any:
    """Return a figure and a flat list of its axes. No window or global state is involved."""
    from matplotlib.figure import Figure

    figure = Figure((_WIDTH_INCHES, height_inches), _DOTS_PER_INCH, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.25)
        panel.set_axisbelow(True)
    return figure, panels


def new_grid(count: int, across: str, up: str) -> Any:
    """Return a figure with so many panels, which share their two labels and the upright axis."""
    rows = math.ceil(count / _PANELS_PER_ROW)
    figure, panels = new_chart(0.5 + 2.6 * rows, rows, math.ceil(count / rows), sharey=True)
    for unused in panels[count:]:
        unused.remove()
    figure.supxlabel(across, fontsize="medium")
    figure.supylabel(up, fontsize="medium")
    return figure, panels[:count]


def add_legend(figure: matplotlib.figure.Figure) -> None:
    """Put every label of every panel, once, in a row above them."""
    handles: dict[str, Any] = {}
    for panel in figure.axes:
        handles |= dict(zip(*reversed(panel.get_legend_handles_labels()), strict=True))
    if handles:
        look: dict[str, Any] = {"loc": "outside upper center", "frameon": False}
        figure.legend(handles.values(), handles.keys(), ncols=len(handles), **look)


def png_of(figure: matplotlib.figure.Figure) -> bytes:
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png")
    return encoded.getvalue()
