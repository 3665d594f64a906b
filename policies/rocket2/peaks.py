"""A heat map's few peaks, which are all that the memory is told of the target."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

PEAKS = 6
#: A peak's place, its log-probability and its features. For ``Tracks``, its keys follow.
PEAK_SIZE = 6 + 1 + 16

# The camera's bins are finest near the crosshair, so positions are shown at several scales.
_POSITION_GAINS = (2.0, 8.0, 32.0)
DESCRIPTION_SIZE = PEAK_SIZE - 7 + 4 + 2 * len(_POSITION_GAINS) + 4


def find_peaks(
    logits: Tensor, votes: Tensor, features: Tensor, grid_size: tuple[int, int]
) -> Tensor:
    """Return (..., peak, channel). A peak is a best patch and all that vote with it."""
    # The extra class is the target's absence.
    left = F.pad(logits, (0, 1)).softmax(-1)[..., :-1] + 1e-9
    centres, members = votes[..., :2].contiguous(), []
    reaches = torch.stack(
        [
            (0.4 * (votes[..., 4 + i] - votes[..., 2 + i])).clamp(min=0.6 / count)
            for i, count in enumerate(grid_size)
        ],
        dim=-1,
    )
    for _ in range(PEAKS):
        best = left.argmax(-1)[..., None, None].expand(*left.shape[:-1], 1, 2)
        agrees = ((centres - centres.gather(-2, best)).abs() <= reaches.gather(-2, best)).all(-1)
        members.append(left * agrees)
        left = left * ~agrees
    weights = torch.stack(members, dim=-2)
    chances = weights.sum(-1, keepdim=True) + 1e-12
    weights = weights / chances
    return torch.cat([weights @ votes, chances.log().clamp(min=-12), weights @ features], -1)


def describe(peaks: Tensor) -> Tensor:
    """Return (..., ``DESCRIPTION_SIZE``): each peak in numbers of about 1, for a layer to read."""
    centre, box, logp, features, _ = peaks.tensor_split([2, 6, 7, PEAK_SIZE], dim=-1)
    off_centre = [2 * (gain * (centre - 0.5)).tanh() for gain in _POSITION_GAINS]
    size = (box[..., 2:] - box[..., :2]).clamp(min=0.005).log() + 2.5
    parts = [features / 2, 4 * box - 2, *off_centre, size, logp / 3 + 1, 4 * logp.exp() - 1]
    return torch.cat(parts, dim=-1)
