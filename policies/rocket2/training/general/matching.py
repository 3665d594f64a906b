"""Cross-view consistency for every patch: each bit of wall, floor or thing is a target too.

Twins differ only in their surroundings. A scene's few objects say too little of those, while a
tour knows where each patch of one picture lies in another.
"""

from __future__ import annotations

import torch
from torch import Tensor

# Of the distance from the camera, which makes it about a half of a patch in each of two pictures.
_REACH = 0.065


def true_matches(frame_points: Tensor, goal_points: Tensor) -> Tensor:
    """Return bool (pair, frame patch, goal patch): whether both show the same point.

    Takes (pair, patch, 4), as a ``Sight``'s ``points``. A point that is not known matches none.
    """
    origin = frame_points[..., :3].nanmean(1, keepdim=True)  # Squares of large numbers round badly.
    a, b = (x[..., :3] - origin for x in (frame_points, goal_points))
    own_a, own_b = (
        x.square().sum(-1, keepdim=True) - (_REACH * points[..., 3:]).square()
        for x, points in ((a, frame_points), (b, goal_points))
    )
    # The squared distance less both squared reaches, as one product.
    left = torch.cat([-2 * a, own_a, torch.ones_like(own_a)], dim=-1)
    return left @ torch.cat([b, torch.ones_like(own_b), own_b], dim=-1).mT < 0


def matching_loss(logits: Tensor, matches: Tensor) -> Tensor:
    """Return the mean cross-entropy of finding any match, over the rows that have one."""
    logits, matches = logits.flatten(0, -2), matches.flatten(0, -2).view(torch.uint8)
    counted = matches.amax(-1)
    if logits.is_cpu:  # Most rows have none. A GPU would have to wait to learn which.
        rows = counted.nonzero()[:, 0]
        logits, matches, counted = (x.index_select(0, rows) for x in (logits, matches, counted))
    found = (logits.softmax(-1, dtype=torch.float32) * matches).sum(-1)
    return -(counted * (found + 1e-6).log()).sum() / counted.sum().clamp(min=1)
