"""Reads the target's place as a heat map over the agent's patches, where the release regresses it.

One frame often cannot settle which of several things is meant. So the map's few peaks go to the
causal transformer, which chooses among them with all that it remembers.
"""

from __future__ import annotations

import functools

import torch
from torch import Tensor, nn

from policies.blocks.initial import zeroed
from policies.rocket2.peaks import DESCRIPTION_SIZE, PEAK_SIZE, describe, find_peaks
from policies.rocket2.prediction import Prediction, ReadOut
from policies.rocket2.similarity import LocalBlock, context_layers, patch_centres
from policies.rocket2.tracks import CHANGE_SIZE, Followed

_PEAK_WIDTH = 48
_LISTED_PEAKS = 3
_OFFSET_SCALE = 0.05


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class HeatMap(nn.Module):
    def __init__(
        self,
        patch_width: int,
        width: int,
        grid_size: tuple[int, int],
        further_layers: int,
        has_tracks: bool,
    ) -> None:
        super().__init__()
        self._grid_size = grid_size
        self.local = LocalBlock(patch_width, grid_size, 5)
        self.context = context_layers(further_layers, patch_width, grid_size)
        self.patch_head = nn.Linear(patch_width, PEAK_SIZE)
        self.peak = _mlp(DESCRIPTION_SIZE, 2 * _PEAK_WIDTH, _PEAK_WIDTH)
        self.token = nn.Linear((_LISTED_PEAKS + 1) * _PEAK_WIDTH, width)
        self.asking = nn.Linear(width, _PEAK_WIDTH)
        self.choice_head = _mlp(_PEAK_WIDTH, _PEAK_WIDTH, 1)
        self.control = nn.Sequential(_mlp(2 * width + _PEAK_WIDTH, 2 * width, width), nn.GELU())
        self.visibility_head = nn.Linear(width, 1)
        if has_tracks:  # They begin as no change, so a trained network can take them.
            self.from_track = zeroed(nn.Linear(CHANGE_SIZE + 2, 2 * _PEAK_WIDTH))
            self.believed_token = zeroed(nn.Linear(_PEAK_WIDTH + 1, width))
            self.belief_head = zeroed(nn.Linear(2, 1))

    def forward(
        self, patches: Tensor, likeness_logits: Tensor, keys: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Return each patch's logit and its vote for the target's place, and the map's peaks."""
        outputs = self.patch_head(self.context(self.local(patches))).float()
        offsets, logits, features = outputs.tensor_split([6, 7], dim=-1)
        logits = 2 * logits[..., 0] + likeness_logits
        votes = patch_centres(self._grid_size, offsets).repeat(1, 3) + _OFFSET_SCALE * offsets
        with torch.autocast(patches.device.type, enabled=False):  # bfloat16 would round places.
            features = features if keys is None else torch.cat([features, keys.float()], dim=-1)
            return logits, votes, find_peaks(logits, votes.detach(), features, self._grid_size)

    def read(
        self,
        peaks: Tensor,
        followed: Followed | None,
        summary: Tensor,
        logits: Tensor | None,
        votes: Tensor | None,
    ) -> tuple[Tensor, ReadOut]:
        """Return what each step's token is told of its peaks, and what then chooses among them."""
        hidden, logp = self.peak[0](describe(peaks)), peaks[..., 6:7]
        prior, beliefs = logp / 2, None
        if followed is not None:
            beliefs = followed.beliefs
            belief = beliefs[..., None]
            log_belief = (belief + 1e-5).log()
            inputs = [followed.changes, log_belief / 3 + 1, 4 * belief - 1]
            hidden = hidden + self.from_track(torch.cat(inputs, dim=-1))
            prior = prior + self.belief_head(torch.cat([log_belief, logp], dim=-1))
        described = self.peak[1:](hidden)
        expected = (logp.exp().to(described.dtype) * described).sum(-2)
        token = self.token(torch.cat([described[..., :_LISTED_PEAKS, :].flatten(-2), expected], -1))
        if followed is not None:
            believed = [(belief * described).sum(-2), 2 * belief.sum(-2) - 1]
            token = token + self.believed_token(torch.cat(believed, dim=-1))
        known = peaks[..., :6], described, prior[..., 0], beliefs, summary, logits, votes
        return token, functools.partial(self._read_out, *known)

    def _read_out(
        self,
        places: Tensor,
        described: Tensor,
        prior: Tensor,
        beliefs: Tensor | None,
        summary: Tensor,
        logits: Tensor | None,
        votes: Tensor | None,
        remembered: Tensor,
    ) -> Prediction:
        latent = remembered[:, :, -1]
        scores = self.choice_head(described + self.asking(latent)[:, :, None])[..., 0]
        scores = (4 * scores + prior).float()
        chosen = (scores.softmax(-1)[..., None].to(described.dtype) * described).sum(-2)
        latent = self.control(torch.cat([latent, summary, chosen], dim=-1))
        best = places.take_along_dim(scores.argmax(-1)[..., None, None], dim=-2)[..., 0, :].float()
        visibility = self.visibility_head(latent)[..., 0].float()
        point, box = best[..., :2], best[..., 2:]
        return Prediction(latent, visibility, point, box, logits, votes, (scores, places), beliefs)
