"""The pretrained ViTs that ``paper`` starts from, against timm and at lower precisions."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch

from policies.blocks.vit import normalised_rgb
from policies.fast.precision import prepare_for_inference
from policies.rocket2.training.start import starting_network
from tests import hub

# What timm 1.0.32 gives for ``noise``, with features_only=True: every 65th token's first and
# middle channels. timm is no dependency, as it needs a torchvision built for the same torch.
FROM_TIMM = {
    "view_backbone": [-0.05851, 0.24255, -0.01916, 0.55326, -0.24953, 0.41983, -0.29011, -0.3101],
    "mask_backbone": [5.39247, 3.93892, -0.45279, -1.24419, -0.56665, -0.25805, 6.4164, 5.19876],
}


def noise(channels):
    return torch.tensor(np.random.RandomState(0).standard_normal((1, channels, 224, 224))).float()


@pytest.fixture(scope="module")
def vision():
    hub.require(hub.VIT_BASE)
    hub.require(hub.VIT_TINY)
    return starting_network(None, "paper", seed=0).vision


@torch.no_grad()
@pytest.mark.parametrize(("name", "channels"), [("view_backbone", 3), ("mask_backbone", 1)])
def test_a_new_paper_has_timms_backbones(vision, name, channels):
    tokens = getattr(vision, name)(noise(channels))[0]
    found = tokens[::65, :: tokens.shape[1] // 2].flatten()
    np.testing.assert_allclose(found, FROM_TIMM[name], 0, 1e-4)


@pytest.mark.filterwarnings("ignore:This cpu device has no")
def test_bfloat16_withstands_the_real_outliers_and_int8_is_refused(vision):
    with gym.make("CrossView-Doom-v0", scenario="basic") as env:
        view = vision.resize_view(env.reset(seed=1_000_000)[0]["pov"])
    pixels, rough = normalised_rgb(torch.tensor(view[None])), copy.deepcopy(vision.view_backbone)
    with pytest.raises(ValueError, match="would change this network's actions"):
        prepare_for_inference(rough, torch.device("cpu"), "int8")
    prepare_for_inference(rough, torch.device("cpu"), "bfloat16")
    with torch.inference_mode():
        exact = vision.view_backbone(pixels)
        error = (rough(pixels.bfloat16()) - exact).norm(dim=-1) / exact.norm(dim=-1)
    assert error.mean() < 0.025
