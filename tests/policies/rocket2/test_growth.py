"""An enlarged network begins by acting as it did."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch

from envwrappers.rollout import Rollout
from policies import GeneralSettings, Rocket2Policy
from policies.rocket2.training.general.growth import first_network
from policies.rocket2.training.start import MASK_BACKBONE
from tests import hub


@pytest.mark.parametrize("growth", [{"doubled": True}, {"added_fusion_layers": 2}])
def test_a_wider_or_deeper_small_gives_the_same_outputs(growth):
    hub.require(MASK_BACKBONE)
    before, after = (first_network(GeneralSettings(checkpoint="small", **x)) for x in ({}, growth))
    sizes = [sum(map(torch.numel, each.parameters())) for each in (before, after)]
    assert sizes[1] > 1.05 * sizes[0]
    policies = [Rocket2Policy(copy.deepcopy(each)) for each in (before, after)]
    with gym.make("CrossView-Doom-v0", scenario="health_gathering", task="approach") as env:
        rollout, action = Rollout(env, 0), {"forward": 1, "camera": [0, 2]}
        for _ in range(3):
            old, new = (each.infer(rollout.obs, action) for each in policies)
            np.testing.assert_allclose(np.exp(new.camera_logp), np.exp(old.camera_logp), atol=2e-3)
            np.testing.assert_allclose(new.bbox, old.bbox, atol=1e-3)
            rollout.step(action)


def test_twin_channels_get_different_gradients():
    hub.require(MASK_BACKBONE)
    network = first_network(GeneralSettings(preset="small", doubled=True))
    network.action_head.logits(network.final_ln(torch.randn(192))).square().sum().backward()
    first, second = network.final_ln.bias.grad.view(-1, 2).T
    assert (first != second).all()
