"""The token that tells a ROCKET what to do to its object."""

from __future__ import annotations

from torch import Tensor, nn

from policies.blocks.initial import redraw_normal

# The releases number interactions -1, 0, 2, 3, 4, 5, 6 and read row id + 1 of ten.
_SKIPPED_ROW = 2
_ROWS = 10


class InteractionEmbedding(nn.Embedding):
    """Takes values of ``Interaction``, and keeps its rows in the released order."""

    def __init__(self, width: int) -> None:
        super().__init__(_ROWS, width)
        redraw_normal(self.weight, 0.2)

    def reset_parameters(self) -> None:
        redraw_normal(self.weight, 1.0)

    def forward(self, interactions: Tensor) -> Tensor:
        return super().forward(interactions + (interactions >= _SKIPPED_ROW))
