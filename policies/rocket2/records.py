"""What the parts of the network hand each other. Leading axes are (batch, step)."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Fused:
    """Frames combined with the goal, before memory.

    Attributes:
        tokens: (batch, step, token, width), for the temporal transformer.
        cells: a pointer's image features, (batch, step, cell, channel).
        match_logits: how well each of those cells matches the goal.
        scene: a pointer's summary of each whole frame.
    """

    tokens: Tensor
    cells: Tensor | None = None
    match_logits: Tensor | None = None
    scene: Tensor | None = None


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
