"""``landmark_attention``, for both visions."""

import numpy as np
import pytest
import torch

from envwrappers.doom import DoomEnv
from envwrappers.tasks import LANDMARK_OFFSET
from policies import Rocket2Policy
from policies.blocks.vit import ViTSize
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import FusionSettings, Rocket2Settings


def tiny_paper_policy(**options):
    torch.manual_seed(0)
    vision = FusionSettings(view=ViTSize(64, 1, 32), mask=ViTSize(64, 1, 32), layers=2)
    network = Rocket2Network(Rocket2Settings(vision, 16, 2, temporal_layers=1, memory_steps=2))
    with torch.no_grad():
        network.vision.layers[0].qkv.weight *= 6  # Far from uniform attention.
    return Rocket2Policy(network, **options)


def observation():
    pov, view = np.random.default_rng(0).integers(0, 256, (2, 224, 448, 3), np.uint8)
    return {"pov": pov, "goal_view": view, "goal_mask": view[..., 0] > 200, "interaction": 3}


@torch.no_grad()
def test_it_is_the_first_fusion_layers_attention_as_torch_computes_it():
    policy, obs = tiny_paper_policy(), observation()
    layer, given = policy.network.vision.layers[0], []
    layer.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0]))
    policy.infer(obs)
    reference = torch.nn.MultiheadAttention(16, 2, batch_first=True)
    reference.in_proj_weight.copy_(layer.qkv.weight)
    reference.in_proj_bias.copy_(layer.qkv.bias)
    weights = reference(*[given[0]] * 3)[1][0]

    landmark = np.zeros((224, 448), bool)
    landmark[32:48, 160:224] = True  # Row 2, columns 5 and 6, of 14 x 14 patches.
    expected = weights[[9 + 2 * 14 + 5, 9 + 2 * 14 + 6], 9 + 196 :].mean(0).reshape(14, 14)
    assert expected.max() > 3 * expected.mean()
    np.testing.assert_allclose(policy.landmark_attention(obs, landmark), expected, 1e-3, 1e-7)


def test_nanos_banners_attend_to_themselves_and_the_memory_is_untouched():
    policy, right = Rocket2Policy.load("nano"), []
    with DoomEnv("interact_chest", resolution=(256, 144), instance_masks=True) as env:
        for seed in range(1_000_000, 1_000_006):
            obs, info = env.reset(seed=seed)
            here, there = info["instances"], info["goal_instances"]
            banners = [each for each in np.intersect1d(here, there) if each > LANDMARK_OFFSET]
            for banner in banners:
                attention = policy.landmark_attention(obs, here == banner)
                assert attention.sum() == pytest.approx(1, abs=1e-4)
                pixels = attention.repeat(16, 0).repeat(16, 1)
                right.append(banner == max(banners, key=lambda b: pixels[there == b].mean()))
    assert np.mean(right) > 0.7
    after = policy.infer(obs).camera_logp
    policy.reset()
    np.testing.assert_array_equal(after, policy.infer(obs).camera_logp)


@pytest.mark.parametrize(
    ("load", "precision"),
    [
        (tiny_paper_policy, "bfloat16"),
        (Rocket2Policy.load, "bfloat16"),
        (Rocket2Policy.load, "int8"),
    ],
)
def test_it_works_at_lower_precisions(load, precision):
    obs = observation()
    exact, rough = (
        load(precision=each).landmark_attention(obs, obs["goal_mask"])
        for each in ("float32", precision)
    )
    assert np.corrcoef(exact.ravel(), rough.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("landmark", [np.zeros((224, 448)), np.ones((14, 14))])
def test_an_empty_or_misfitting_landmark_is_refused(landmark):
    with pytest.raises(ValueError, match="must mark a part of 'pov'"):
        tiny_paper_policy().landmark_attention(observation(), landmark)
