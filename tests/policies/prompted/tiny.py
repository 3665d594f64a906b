"""Tiny STEVE-1 and GROOT-1 checkpoints with seeded weights."""

import json
from dataclasses import replace

import safetensors.torch
import torch

from policies import GrootPolicy
from policies.blocks.vit import ViTSize
from policies.groot import GrootSettings
from policies.groot.network import GrootNetwork
from policies.steve1.network import Prior
from tests.policies import tiny_mineclip
from tests.policies.seeded_weights import seeded_tensor
from tests.policies.vpt import tiny as vpt

GROOT = GrootSettings(ViTSize(64, 1, 16), patch_pixels=56, width=16, memory_steps=3)


def _seeded(module, prefix=""):
    tensors = module.state_dict(prefix=prefix)
    return {name: torch.tensor(seeded_tensor(name, x.shape)) for name, x in tensors.items()}


def write_steve1(folder):
    """In MineStudio's layout, with a tokenizer beside it."""
    folder.mkdir(exist_ok=True)
    goal_layer = torch.nn.Linear(tiny_mineclip.WIDTH, vpt.SETTINGS.width)
    tensors = {
        **vpt.released_tensors(),
        **_seeded(goal_layer, "net.mineclip_embed_linear."),
        **_seeded(Prior(tiny_mineclip.WIDTH, 10, 7), "prior."),
        **{"mineclip" + name[len("model") :]: x for name, x in tiny_mineclip.tensors().items()},
    }
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"policy_kwargs": vpt.RELEASED_SETTINGS}))
    return tiny_mineclip.write_tokenizer(folder)


def write_groot(folder):
    settings = replace(GROOT, video_layers=1, temporal_layers=1, reference_frames=20)
    network = GrootNetwork(settings, settings.backbone)
    network.load_state_dict(_seeded(network))
    GrootPolicy(network).save(folder)
    return folder
