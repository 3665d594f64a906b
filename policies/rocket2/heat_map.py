"""Reads the target's place as a heat map over the agent's patches, where the release regresses it.

One frame often cannot settle which of several things is meant. So the map's few peaks go to the
causal transformer, which chooses among them with all that it remembers.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.rocket2.prediction import Prediction
from policies.rocket2.similarity import LocalBlock, context_layers, patch_centres

PEAKS = 6
#: A peak's place, its log-probability and its features.
PEAK_SIZE = 6 + 1 + 16

_LISTED_PEAKS = 3
_OFFSET_SCALE = 0.05
# The camera's bins are finest near the crosshair, so positions are shown at several scales.
_POSITION_GAINS = (2.0, 8.0, 32.0)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class HeatMap(nn.Module):
    def __init__(
        self, patch_width: int, width: int, grid_size: tuple[int, int], further_layers: int
    ) -> None:
        super().__init__()
        self._grid_size = grid_size
        self.local = LocalBlock(patch_width, grid_size, 5)
        self.context = context_layers(further_layers, patch_width, grid_size)
        self.patch_head = nn.Linear(patch_width, PEAK_SIZE)
        described = PEAK_SIZE - 7 + 4 + 2 * len(_POSITION_GAINS) + 4
        peak_width = width // 2
        self.peak = _mlp(described, 2 * peak_width, peak_width)
        self.token = nn.Linear((_LISTED_PEAKS + 1) * peak_width, width)
        self.asking = nn.Linear(width, peak_width)
        self.choice_head = _mlp(peak_width, peak_width, 1)
        self.control = nn.Sequential(_mlp(2 * width + peak_width, 2 * width, width), nn.GELU())
        self.visibility_head = nn.Linear(width, 1)

    def forward(self, patches: Tensor, likeness_logits: Tensor | float) -> tuple[Tensor, ...]:
        """Return each patch's logit and its vote for the target's place, and the map's peaks."""
        outputs = self.patch_head(self.context(self.local(patches))).float()
        offsets, logits, features = outputs.tensor_split([6, 7], dim=-1)
        logits = 2 * logits[..., 0] + likeness_logits
        votes = patch_centres(self._grid_size, offsets).repeat(1, 3) + _OFFSET_SCALE * offsets
        with torch.autocast(patches.device.type, enabled=False):  # bfloat16 would round places.
            return logits, votes, self._peaks(logits, votes.detach(), features)

    def step_token(self, peaks: Tensor) -> Tensor:
        described = self._described(peaks)
        expected = (peaks[..., 6:7].exp().to(described.dtype) * described).sum(-2)
        return self.token(torch.cat([described[..., :_LISTED_PEAKS, :].flatten(-2), expected], -1))

    def read_out(
        self,
        peaks: Tensor,
        summary: Tensor,
        logits: Tensor | None,
        votes: Tensor | None,
        remembered: Tensor,
    ) -> Prediction:
        latent, described = remembered[:, :, -1], self._described(peaks)
        scores = self.choice_head(described + self.asking(latent)[:, :, None])[..., 0]
        scores = (4 * scores + peaks[..., 6] / 2).float()
        chosen = (scores.softmax(-1)[..., None].to(described.dtype) * described).sum(-2)
        latent = self.control(torch.cat([latent, summary, chosen], dim=-1))
        best = peaks.take_along_dim(scores.argmax(-1)[..., None, None], dim=-2)[..., 0, :6].float()
        visibility = self.visibility_head(latent)[..., 0].float()
        return Prediction(
            latent,
            visibility,
            best[..., :2],
            best[..., 2:],
            logits,
            votes,
            (scores, peaks[..., :6]),
        )

    def _peaks(self, logits: Tensor, votes: Tensor, features: Tensor) -> Tensor:
        """Return (..., peak, ``PEAK_SIZE``). A peak is a best patch and all that vote with it."""
        # The extra class is the target's absence.
        left = F.pad(logits, (0, 1)).softmax(-1)[..., :-1] + 1e-9
        centres, members = votes[..., :2].contiguous(), []
        reaches = torch.stack(
            [
                (0.4 * (votes[..., 4 + i] - votes[..., 2 + i])).clamp(min=0.6 / count)
                for i, count in enumerate(self._grid_size)
            ],
            dim=-1,
        )
        for _ in range(PEAKS):
            best = left.argmax(-1)[..., None, None].expand(*left.shape[:-1], 1, 2)
            agrees = ((centres - centres.gather(-2, best)).abs() <= reaches.gather(-2, best)).all(
                -1
            )
            members.append(left * agrees)
            left = left * ~agrees
        weights = torch.stack(members, dim=-2)
        chances = weights.sum(-1, keepdim=True) + 1e-12
        weights = weights / chances
        return torch.cat([weights @ votes, chances.log().clamp(min=-12), weights @ features], -1)

    def _described(self, peaks: Tensor) -> Tensor:
        centre, box, logp, features = peaks.tensor_split([2, 6, 7], dim=-1)
        off_centre = [2 * (gain * (centre - 0.5)).tanh() for gain in _POSITION_GAINS]
        size = (box[..., 2:] - box[..., :2]).clamp(min=0.005).log() + 2.5
        parts = [features / 2, 4 * box - 2, *off_centre, size, logp / 3 + 1, 4 * logp.exp() - 1]
        return self.peak(torch.cat(parts, dim=-1))
