"""A tiny VPT with seeded weights, written in each layout."""

import json
import pickle
import re

import numpy as np
import safetensors.torch
import torch

from policies.vpt import VPTSettings
from policies.vpt.network import VPTNetwork
from tests.policies.seeded_weights import seeded_tensor

SETTINGS = VPTSettings(channels=(2, 3, 2), width=16, heads=2, layers=2, window=3)
RELEASED_SETTINGS = {"hidsize": 16, "recurrence_type": "transformer", "img_shape": [128, 128, 3]}


def frames(*leading, seed=0):
    return np.random.RandomState(seed).randint(0, 256, (*leading, 18, 32, 3)).astype(np.uint8)


def observation(frame):
    return {"pov": frame, "goal_view": frame, "goal_mask": frame[..., 0] * 0, "interaction": 0}


def network(settings=SETTINGS):
    built = VPTNetwork(settings)
    shapes = {name: tensor.shape for name, tensor in built.state_dict().items()}
    built.load_state_dict(
        {name: torch.tensor(seeded_tensor(name, shape)) for name, shape in shapes.items()}
    )
    return built


def released_tensors():
    return {
        re.sub(r"^net\.head\.(\w+)", r"pi_head.\1.linear_layer", f"net.{name}"): tensor
        for name, tensor in network().state_dict().items()
    }


def write_model(file, temperature="3.", **settings):
    net = {"function": "internal:Policy", "args": RELEASED_SETTINGS | settings}
    arguments = {"net": net, "pi_head_opts": {"temperature": temperature}}
    file.write_bytes(pickle.dumps({"model": {"args": arguments}}))
    return file


def write_weights(file, tensors=None):
    torch.save(released_tensors() if tensors is None else tensors, file)
    return file


def write_hub(folder, **config):
    safetensors.torch.save_file(released_tensors(), folder / "model.safetensors")
    config = {"action_space": None, "policy_kwargs": RELEASED_SETTINGS, **config}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_lightning(file, **model):
    tensors = {f"mine_policy.{name}": tensor for name, tensor in released_tensors().items()}
    torch.save({"state_dict": tensors, "hyper_parameters": {"model": model}, "epoch": 3}, file)
    return file
