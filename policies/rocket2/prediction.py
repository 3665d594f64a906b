"""What the network outputs. Leading axes are (batch, step)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Prediction:
    """The network's outputs. Positions are fractions of the current frame, from its top left.

    Attributes:
        latent: the action head's input.
        visibility_logit: whether the target is in view.
        point: its centre, (x, y).
        bbox: (left, top, right, bottom).
        cell_logits: a pointer's scores for the target being in each cell.
    """

    latent: Tensor
    visibility_logit: Tensor
    point: Tensor
    bbox: Tensor
    cell_logits: Tensor | None = None


#: Turns the temporal transformer's (batch, step, token, width) output into a prediction.
ReadOut = Callable[[Tensor], Prediction]
