"""The look that the reports' figures share."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import matplotlib.figure

_WIDTH_INCHES = 11
_DOTS_PER_INCH = 150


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
