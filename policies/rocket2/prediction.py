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
        cell_logits: scores for the target being in each cell, or each patch of a heat map.
        votes: each cell's guess at the centre and the box.
        choices: the logits and the places of the peaks that the point was chosen from.
    """

    latent: Tensor
    visibility_logit: Tensor
    point: Tensor
    bbox: Tensor
    cell_logits: Tensor | None = None
    votes: Tensor | None = None
    choices: tuple[Tensor, Tensor] | None = None


#: Turns the temporal transformer's (batch, step, token, width) output into a prediction.
ReadOut = Callable[[Tensor], Prediction]
