"""Says how much better than expected each action did.

The critic is a ridge regression, which a few hundred episodes can fit where they could not train
a network. It reads the starting network's latent, whose meaning stays put, and the time. Where
the game tells it, it also reads where the target truly is. An agent that chases a look-alike is as
sure of itself as one that does not, so without that, a choice earns nothing until the episode ends.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy  # It loads ``signal`` on first use.
import torch
from gymnasium import spaces
from torch import Tensor, nn

from policies.rocket2.training.objective import lies_on

# An episode's steps share one outcome, so it takes several episodes to outweigh the prior.
_PRIOR_STEPS = 500.0
_KEPT_EACH_ROUND = 0.9  # The returns change as the policy does.
_TIME_SCALE_STEPS = 50
_RECALL_STEPS = (1, 4, 16)
_FACTS = 7  # As many as ``truth_of`` lists.
_AIM_MARGIN = 0.05  # Of half the frame.
# These few say more than the latent's many, so the prior holds them back less.
_FACT_SCALE = 4.0
#: The width of what ``truth_of`` returns.
TRUTH_SIZE = _FACTS * len(_RECALL_STEPS)


class Critic(nn.Module):
    """Its buffers are the running sums of the normal equations, so they are all its state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gram: Tensor
        self.moments: Tensor
        self.register_buffer("gram", torch.zeros(width + 2, width + 2, dtype=torch.float64))
        self.register_buffer("moments", torch.zeros(width + 2, dtype=torch.float64))

    def values(self, inputs: Sequence[Tensor]) -> np.ndarray:
        """Return the expected return at each step, given each episode's (step, width)."""
        prior = self.moments.new_full(self.moments.shape, _PRIOR_STEPS)
        prior[-1] = 1e-3  # The mean needs none.
        return (
            _features(inputs) @ torch.linalg.solve(self.gram + prior.diag(), self.moments)
        ).numpy()

    def learn(self, inputs: Sequence[Tensor], returns: np.ndarray) -> None:
        features = _features(inputs)
        self.gram.mul_(_KEPT_EACH_ROUND).add_(features.T @ features)
        self.moments.mul_(_KEPT_EACH_ROUND).add_(features.T @ torch.as_tensor(returns).double())


def truth_of(places: Tensor, points: Tensor, visibility: Tensor) -> Tensor:
    """Return (step, ``TRUTH_SIZE``): how an episode really stands, now and of late.

    Args:
        places: the target's true centre and box at each step.
        points: where the agent takes it to be, and ``visibility`` how surely it sees it.
    """
    size = (places[:, 4:] - places[:, 2:4]).mean(-1)
    shown, found = size > 0, lies_on(points, places) & (size > 0)
    off_centre = (2 * places[:, 0] - 1).abs()
    aimed = shown & (off_centre < size + _AIM_MARGIN)
    nearness, centring = shown * size.sqrt(), shown * (1 - off_centre)
    facts = [shown, found, nearness, centring, aimed, visibility * found, visibility * ~found]
    series = torch.stack([x.double() for x in facts], dim=-1).numpy()
    recalled = [
        scipy.signal.lfilter([1 / x], [1, 1 / x - 1], series, axis=0) for x in _RECALL_STEPS
    ]
    return _FACT_SCALE * torch.as_tensor(np.hstack(recalled))


def _features(inputs: Sequence[Tensor]) -> Tensor:
    stacked = torch.cat(list(inputs)).cpu().double()
    times = torch.cat([torch.arange(len(each)) / _TIME_SCALE_STEPS for each in inputs])[:, None]
    return torch.cat([stacked, times.log1p(), torch.ones_like(times)], dim=-1)


def advantages_of(
    rewards: Sequence[np.ndarray], values: np.ndarray, discount: float, gae_lambda: float
) -> np.ndarray:
    """Return the generalised advantages of the episodes' steps, end to end, as ``values`` are.

    Every ending is final, since running out of time is how a judge's task is lost.
    """
    from stable_baselines3.common.buffers import RolloutBuffer  # It is slow to import.

    unused = spaces.Discrete(1)
    buffer = RolloutBuffer(len(values), unused, unused, "cpu", gae_lambda, discount)
    buffer.rewards[:, 0], buffer.values[:, 0] = np.concatenate(rewards), values
    buffer.episode_starts[np.cumsum([0, *map(len, rewards[:-1])])] = 1
    buffer.compute_returns_and_advantage(torch.zeros(1), np.ones(1))
    return buffer.advantages[:, 0]
