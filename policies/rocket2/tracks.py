"""Follows the heat map's peaks from step to step. The release has nothing like it.

Twins get peaks that are about as strong, and swap places in the list. A causal transformer could
learn which is which, but not from as few episodes as a CPU can play. So a belief is passed along,
as in a hidden Markov model whose every probability is learned: how a peak moves under an action,
which new peak it has become, and what a frame's evidence is worth.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.initial import normal_parameter, zeroed
from policies.rocket2.peaks import DESCRIPTION_SIZE, PEAK_SIZE, PEAKS, describe
from policies.rocket2.similarity import KEY_SIZES

_WIDTH = 64
_PLACE, _KEYS = 6, len(KEY_SIZES)
#: What ``Followed.changes`` has for each peak.
CHANGE_SIZE = _PLACE + _KEYS + 1
# Of the frame. A step moves a place by about this much.
_PLACE_UNIT = 0.05
# One minus the cosine of a thing's keys, a step apart, is about this.
_KEY_UNIT = 0.02
_MAX_EVIDENCE = 12.0


class Followed(NamedTuple):
    """Leading axes are (batch, step).

    Attributes:
        beliefs: (peak,) the probability that each is the target. They add up to under 1.
        changes: (peak, ``CHANGE_SIZE``) how each differs from what it was a step before.
    """

    beliefs: Tensor
    changes: Tensor


class Tracks(nn.Module):
    """A state says which peak the target last was, in which of the latest steps, or in none.

    Attributes:
        carried_size: of what one call hands to the next. All zeros begins anew.
    """

    def __init__(self, steps: int, action_size: int) -> None:
        super().__init__()
        self._steps = steps
        self._step_parts = [PEAKS * (PEAK_SIZE + sum(KEY_SIZES)), action_size]
        self._states = steps * PEAKS + 1
        self.carried_size = self._states + steps * sum(self._step_parts)
        self.earlier = nn.Linear(DESCRIPTION_SIZE, _WIDTH)
        self.action = nn.Linear(action_size, _WIDTH, bias=False)
        self.lags = normal_parameter(0.1, steps, 1, _WIDTH)
        self._motion_parts = [_PLACE, _PLACE, _KEYS, 1]
        self.motion_head = zeroed(nn.Linear(_WIDTH, sum(self._motion_parts)))
        self.evidence = nn.Linear(DESCRIPTION_SIZE + CHANGE_SIZE + 1, _WIDTH)
        self.evidence_head = nn.Linear(_WIDTH, 3)

    def forward(
        self, peaks: Tensor, previous_actions: Tensor, restarts: Tensor, carried: Tensor
    ) -> tuple[Followed, Tensor]:
        """Take (batch, step, ...) each but ``carried``. A belief ends where a step ``restarts``."""
        with torch.autocast(peaks.device.type, enabled=False):  # bfloat16 would round places.
            belief, past = carried.tensor_split([self._states], dim=-1)
            new = torch.cat([peaks.detach().flatten(2), previous_actions.float()], dim=-1)
            steps = torch.cat([past.unflatten(-1, (self._steps, -1)), new], dim=1)
            is_empty = belief.sum(-1, keepdim=True) == 0
            restarts = restarts | F.pad(is_empty, (0, restarts.shape[1] - 1))
            moves, changes = self._transitions(steps, restarts[..., None, None])
            belief, beliefs = belief + is_empty, []
            for move in moves.unbind(1):
                belief = (belief[:, None] @ move)[:, 0]
                beliefs.append(belief := belief / belief.sum(-1, keepdim=True))
        carried = torch.cat([belief, steps[:, -self._steps :].flatten(1)], dim=-1).detach()
        return Followed(torch.stack(beliefs, dim=1)[..., :PEAKS], changes), carried

    def _transitions(self, steps: Tensor, restarts: Tensor) -> tuple[Tensor, Tensor]:
        """Return (batch, step, state before, state after), unnormalised, and the changes."""
        peaks, actions = steps.split(self._step_parts, dim=-1)
        peaks = peaks.unflatten(-1, (PEAKS, -1))
        described = describe(peaks)
        becomes, vanishes, changes = self._matches(peaks, described, actions)
        changes = changes * ~restarts
        inputs = [described[:, self._steps :], changes, restarts.expand_as(changes[..., :1]) * 2.0]
        evidence = self.evidence_head(F.gelu(self.evidence(torch.cat(inputs, dim=-1))))
        kept, found, swapped = evidence.clamp(max=_MAX_EVIDENCE).exp()[:, :, None].unbind(-1)
        # A peak that vanishes is a step older, and the oldest are lost.
        states = torch.arange(self._states - 1, device=steps.device)
        later = torch.arange(PEAKS, self._states, device=steps.device)
        ages = (states[:, None] + PEAKS).clamp(max=self._states - 1) == later
        from_peaks = torch.cat([becomes * kept + swapped / 100 + 1e-9, vanishes * ages], dim=-1)
        from_none = torch.cat([found / 10 + 1e-9, ages[-1].expand(*found.shape[:-1], -1)], dim=-1)
        return torch.cat([torch.where(restarts, from_none, from_peaks), from_none], 2), changes

    def _matches(self, peaks: Tensor, described: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        """Return the chances that each earlier peak becomes each new one or none, and changes."""
        lags = self._steps

        def lagged(values: Tensor) -> Tensor:
            """Return (batch, step, lag, ...): what each of the steps before a new one had."""
            return torch.stack([values[:, lags - x - 1 : -x - 1] for x in range(lags)], dim=2)

        # The last two are the camera's, in degrees.
        done = torch.cat([actions[..., :-2] / 2, actions[..., -2:] / 10], dim=-1)
        since = lagged(F.pad(done[:, 1:], (0, 0, 0, 1))).cumsum(2)
        hidden = lagged(self.earlier(described)) + self.action(since)[:, :, :, None] + self.lags
        motion = self.motion_head(F.gelu(hidden)).flatten(2, 3)
        shift, sharpness, trust, vanishing = motion.split(self._motion_parts, dim=-1)

        places = peaks[..., :_PLACE] / _PLACE_UNIT
        moved = places[:, lags:, None] - lagged(places).flatten(2, 3)[:, :, :, None]
        errors = (moved - 2 * shift[:, :, :, None]).square()
        # The logarithm forgives one edge of a box that is far off, as when something hides it.
        misfit = (errors * sharpness.exp()[:, :, :, None]).log1p().sum(-1) / 2
        keys = [F.normalize(x, dim=-1) for x in peaks[..., PEAK_SIZE:].split(KEY_SIZES, dim=-1)]
        unlike = 1 - torch.stack([lagged(x).flatten(2, 3) @ x[:, lags:].mT for x in keys], dim=-1)
        scores = -misfit - ((unlike / _KEY_UNIT).log1p() * (2 + 2 * trust)[:, :, :, None]).sum(-1)
        chances = torch.cat([scores, 3 * vanishing - 12], dim=-1).softmax(-1)

        with torch.no_grad():
            latest = chances[:, :, :PEAKS, :PEAKS, None]
            differences = torch.cat([moved[:, :, :PEAKS].tanh(), 3 * unlike[:, :, :PEAKS]], dim=-1)
            continued = latest.sum(2)
            changes = torch.cat([(latest * differences).sum(2) / (continued + 0.05), continued], -1)
        return chances[..., :PEAKS], chances[..., PEAKS:], changes
