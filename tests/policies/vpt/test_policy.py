from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import policies
from envwrappers.actions import make_action_space
from envwrappers.codec import encode_action
from policies import VPTPolicy
from policies.vpt.loading import load_network, save_network
from policies.vpt.network import VPTNetwork
from tests.policies.vpt import tiny

SMALL = replace(tiny.SETTINGS, image_size=(20, 9), antialias=True)


def play(policy, seed):
    policy.reset(seed)
    return [encode_action(policy.act(tiny.observation(frame))) for frame in tiny.frames(6)]


@torch.no_grad()
def test_outputs_stay_as_they_were_when_they_matched_the_official_code():
    network = tiny.network(replace(tiny.SETTINGS, temperature=2))
    latent, _ = network(torch.tensor(network.resize(tiny.frames(1, 5))))
    buttons, camera = network.log_probs(latent)
    expected = [
        [-1.1814, 0.0823, -0.9896, -1.1025, -1.302],
        [-0.4741, -0.4741, -0.3696, -0.4311, -0.5398],
        [-10.5298, -9.0228, -8.8103, -8.9563, -9.3627],
        [-5.7375, -5.3108, -5.0168, -4.5987, -4.848],
    ]
    got = torch.stack([latent[0, :, 0], latent[0, :, 9], buttons[0, :, 288], camera[0, :, 60]])
    np.testing.assert_allclose(got, expected, 0, 2e-4)


def test_a_seed_repeats_the_actions_and_they_survive_saving(tmp_path):
    save_network(tiny.network(SMALL), tmp_path / "first", training={"epochs": 3})
    policy = VPTPolicy.load(tmp_path / "first", temperature=0.7)
    policy.save(tmp_path / "second")
    again = policies.load(tmp_path / "second")
    assert play(policy, 1) == play(again, 1) != play(again, 2)
    assert again.network.settings == replace(SMALL, temperature=0.7)
    assert again.details == {"training": {"epochs": 3}}
    assert again.checkpoint_sha256 == policy.checkpoint_sha256 is not None


def test_a_subclass_saves_under_its_own_name(tmp_path):
    class Tuned(VPTPolicy):
        policy_name = "tuned"

    Tuned(tiny.network(SMALL)).save(tmp_path)
    assert load_network(tmp_path).settings == SMALL
    with pytest.raises(policies.CheckpointError, match="'tuned'"):
        policies.load(tmp_path)


def test_actions_are_drawn_at_the_temperature():
    network = tiny.network(replace(SMALL, temperature=2))
    with torch.no_grad():
        network.head.buttons.weight.zero_()
        network.head.buttons.bias.fill_(-100)[[4, 288]] = torch.tensor([1.0, 9.0]).log()
    policy = VPTPolicy(network)
    policy.reset(seed=0)
    actions = policy.act_rows([tiny.observation(tiny.frames())] * 600)
    assert all(action["attack"] != action["forward"] for action in actions)
    # Odds of 1 to 9 become 1 to 3.
    assert np.mean([action["attack"] for action in actions]) == pytest.approx(0.25, abs=0.05)


def test_mistakes_in_rows_are_named():
    policy, obs = VPTPolicy(tiny.network(SMALL)), tiny.observation(tiny.frames())
    policy.act_rows([obs, obs])
    with pytest.raises(ValueError, match="Call reset"):
        policy.act(obs)
    with pytest.raises(ValueError, match="2 booleans"):
        policy.reset_rows([0, 1])


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_lower_precision_acts_but_is_not_saved(tmp_path, precision):
    policy = VPTPolicy(tiny.network(SMALL), precision=precision)
    assert make_action_space().contains(policy.act(tiny.observation(tiny.frames())))
    with pytest.raises(ValueError, match="float32"):
        policy.save(tmp_path)


def test_a_new_network_starts_near_uniform_and_learns_what_needs_memory():
    torch.manual_seed(0)
    network = VPTNetwork(replace(SMALL, channels=(4, 4), width=32, image_size=(8, 8)))
    shown = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
    frames = torch.tensor(tiny.frames(2)[:, :8, :8])[shown]
    optimiser, losses = torch.optim.Adam(network.parameters(), 3e-3), []
    for _ in range(70):
        # Each pair of frames has its own class, so the last frame alone leaves a loss of ln 2.
        loss = F.nll_loss(network.log_probs(network(frames)[0][:, -1])[1], torch.arange(4))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[0] == pytest.approx(np.log(121), abs=0.05)
    assert losses[-1] < np.log(2) / 2
