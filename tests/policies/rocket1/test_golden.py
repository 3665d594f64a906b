"""ROCKET-1, against the official code's outputs on random weights."""

import json
import math
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from policies import CheckpointError, load
from policies.rocket1 import Rocket1Policy, Rocket1Settings, is_release
from tests.policies.rocket2.golden_runs import INTERACTION_OF_ID


@pytest.fixture(scope="module")
def io(golden):
    return dict(np.load(golden / "rocket1/io.npz"))


def assert_matches(policy, io, row):
    policy.reset()
    results = []
    for frame, mask, obj_id in zip(
        io["frame_index"][row], io["mask_index"][row], io["obj_id"][row], strict=True
    ):
        obs = {"pov": io["frames"][frame], "goal_view": None, "goal_mask": io["masks"][mask]}
        results.append(policy.infer(obs | {"interaction": INTERACTION_OF_ID[obj_id]}))
    computed = {
        "camera_logp": [each.camera_logp for each in results],
        "buttons_logp_sub": [each.buttons_logp[::40] for each in results],
        "buttons_argmax": [each.buttons_logp.argmax() for each in results],
        "buttons_logp_last": results[-1].buttons_logp,
    }
    for name, values in computed.items():
        np.testing.assert_allclose(values, io[name][row], 0, 1e-4, err_msg=name)


def write_lightning(file, config, tensors):
    prefixed = {f"mine_policy.{name}": tensor for name, tensor in tensors.items()}
    torch.save({"hyper_parameters": {"model": config}, "state_dict": prefixed}, file)
    return file


def edited_release(golden, folder, **config):
    shutil.copyfile(golden / "rocket1/model.safetensors", folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("row", [0, 1])
def test_outputs(golden, io, row):
    assert_matches(load(golden / "rocket1"), io, row)


def test_a_lightning_file_and_our_own_format_give_the_same(golden, io, tmp_path):
    tensors = safetensors.torch.load_file(golden / "rocket1/model.safetensors")
    file = write_lightning(tmp_path / "model.ckpt", {"nucleus_prob": 0.7}, tensors)
    assert is_release(file)
    load(file).save(tmp_path / "ours")
    policy = Rocket1Policy.load(tmp_path / "ours")
    assert policy.nucleus == 0.7
    assert_matches(policy, io, 1)


@pytest.mark.filterwarnings("error")
def test_the_full_size_layout_is_the_default_settings(golden, tmp_path):
    shapes = json.loads((golden / "full/rocket1.shapes.json").read_text())
    shared = torch.zeros(max(map(math.prod, shapes.values())))  # So that the file is small.
    tensors = {name: shared[: math.prod(shape)].view(shape) for name, shape in shapes.items()}
    policy = Rocket1Policy.load(write_lightning(tmp_path / "model.ckpt", {}, tensors))
    assert policy.network.settings == Rocket1Settings()


@pytest.mark.parametrize("size", ["640x360", "640x480", "320x240", "160x120"])
def test_resizing(golden, size):
    network = Rocket1Policy.load(golden / "rocket1").network
    arrays = np.load(golden / "resize.npz")
    view, mask = arrays[f"frame_{size}"], arrays[f"mask_{size}"]
    np.testing.assert_array_equal(network.resize_view(view), arrays[f"frame_{size}_to224"])
    np.testing.assert_array_equal(network.resize_mask(mask), arrays[f"mask_{size}_nearest"])


def test_a_release_without_a_nucleus_draws_from_every_class(golden, tmp_path):
    assert Rocket1Policy.load(edited_release(golden, tmp_path, nucleus_prob=None)).nucleus == 1


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"nucleus_prob": "high"}, "nucleus must be"),
        ({"nucleus_prob": 85}, "nucleus must be"),
        ({"backbone": "efficientnet_b0"}, "not a DINO"),
    ],
)
def test_bad_settings_of_a_release_are_named(golden, tmp_path, config, cause):
    with pytest.raises(CheckpointError, match=cause):
        Rocket1Policy.load(edited_release(golden, tmp_path, **config))


@pytest.mark.parametrize("other", ["rocket2_prev9", "rocket2_noprev2_ckpt/model.ckpt", "vpt_hub"])
def test_another_released_model_is_told_apart_and_refused(golden, other):
    assert is_release(golden / "rocket1") and not is_release(golden / other)
    with pytest.raises(CheckpointError, match="another model"):
        Rocket1Policy.load(golden / other)
