"""Batch norm over a whole team's batch. torch's ``SyncBatchNorm`` does not run on CPUs."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from policies.training.team import Team

_ALL_BUT_CHANNELS = (0, 2, 3)


def share_batch_norms(network: nn.Module, team: Team) -> None:
    """Change the layers in place, so that they keep their names and tensors."""
    for layer in network.modules():
        if team.size > 1 and isinstance(layer, nn.BatchNorm2d):
            layer.__class__ = _TeamBatchNorm
            layer.team = team  # type: ignore[assignment]


class _TeamBatchNorm(nn.BatchNorm2d):
    team: Team
    momentum: float
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return super().forward(images)
        x = images.float()
        own = torch.cat([x.sum(_ALL_BUT_CHANNELS), x.new_tensor([x[:, 0].numel()])])
        total, count = _Sum.apply(own, self.team).tensor_split([-1])
        mean = total / count
        centred = x - mean[:, None, None]
        variance = _Sum.apply(centred.square().sum(_ALL_BUT_CHANNELS), self.team) / count
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
            self.num_batches_tracked += 1
        gain = self.weight * (variance + self.eps).rsqrt()
        return (centred * gain[:, None, None] + self.bias[:, None, None]).to(images.dtype)


class _Sum(torch.autograd.Function):
    """Every process's loss depends on the sum, so each term gets all of their gradients."""

    @staticmethod
    def forward(context: Any, term: Tensor, team: Team) -> Tensor:
        context.team = team
        return team.sum(term)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.team.sum(gradient), None
