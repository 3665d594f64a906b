"""Cross-view consistency for every patch: each bit of wall, floor or thing is a target too.

Twins differ only in their surroundings. A scene's few objects say too little of those, while a
tour knows where each patch of one picture lies in another.
"""

from __future__ import annotations

import torch
from torch import Tensor

# Of their distance from the camera, which makes it about half a patch.
_SPREAD = 0.07
_LEAST_MATCH = 0.2


def true_matches(frame_points: Tensor, goal_points: Tensor) -> Tensor:
    """Return (pair, frame patch, goal patch): from 0 to 1, whether both show the same point.

    Takes (pair, patch, 4), as a ``Sight``'s ``points``. A point that is not known matches none.
    """
    origin = frame_points[..., :3].nanmean(1, keepdim=True)  # Squares of large numbers round badly.
    squares = torch.cdist(frame_points[..., :3] - origin, goal_points[..., :3] - origin).square_()
    spreads = _SPREAD * torch.maximum(frame_points[..., 3:], goal_points[..., 3:].mT)
    matches = squares.div_(spreads.square_()).clamp_(max=10).neg_().exp_()
    return matches.where(matches > _LEAST_MATCH, 0)


def matching_loss(logits: Tensor, matches: Tensor) -> Tensor:
    """Return the mean cross-entropy of finding a match, over the rows that have one."""
    best = matches.amax(-1, keepdim=True).flatten(0, -2)
    rows = best[:, 0].nonzero()[:, 0]
    chances = logits.flatten(0, -2).index_select(0, rows).float().softmax(-1)
    found = (chances * matches.flatten(0, -2)[rows]).sum(-1) / best[rows, 0]
    return -(found + 1e-6).log().sum() / max(len(rows), 1)
