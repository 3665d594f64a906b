"""A small ROCKET-1 and its inputs, which follow from seeds."""

import numpy as np
import torch

from policies.blocks.vit import ViTSize
from policies.rocket1 import Rocket1Network, Rocket1Policy, Rocket1Settings
from tests.policies.seeded_weights import seeded_tensor

SETTINGS = Rocket1Settings(ViTSize(64, 1, 32), width=16, heads=2, temporal_layers=2, memory_steps=3)


def tiny_policy(**options):
    network = Rocket1Network(SETTINGS)
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    network.load_state_dict({k: torch.tensor(seeded_tensor(k, v)) for k, v in shapes.items()})
    return Rocket1Policy(network, **options)


def observation(seed):
    rng = np.random.RandomState(seed)
    view = rng.randint(0, 256, (3, 4, 3)).astype(np.uint8).repeat(12, 0).repeat(16, 1)
    mask = np.zeros((36, 64), np.uint8)
    mask[seed % 20 : 30, 10 : 20 + seed % 40] = 1
    return {"pov": view, "goal_view": view, "goal_mask": mask, "interaction": seed % 7}
