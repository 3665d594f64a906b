"""The released architecture, against the official code's outputs on random weights."""

import functools
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from scipy.special import logsumexp

import policies
from envwrappers.codec import encode_action
from policies import CheckpointError, Rocket2Policy
from policies.blocks.action_heads import cloning_loss
from policies.rocket2 import PRESETS
from policies.rocket2.network import action_vector
from tests import hub
from tests.policies.rocket2 import golden_runs as runs
from tests.policies.seeded_weights import seeded_tensor

TINY = ["rocket2_prev9", "rocket2_noprev1", "rocket2_noprev2_ckpt/model.ckpt"]


def open_golden(golden, name, **options):
    io = dict(np.load(golden / name.split("/")[0] / "io.npz"))
    return Rocket2Policy.load(golden / name, **options), io


@pytest.mark.parametrize("name", TINY)
def test_outputs(golden, name):
    policy, io = open_golden(golden, name)
    for row in range(2):
        runs.assert_matches(runs.infer_row(policy, io, row, 12), io, row, 1e-4)


@pytest.mark.parametrize("name", TINY)
def test_guidance(golden, name):
    policy, io = open_golden(golden, name, guidance=1.5, temperature=0)
    assert io["cfg_k"] == 1.5
    for step, result in enumerate(runs.infer_row(policy, io, 0, 12)):
        # The golden scores are not renormalised, so they differ from ours by a constant.
        camera = io["cfg_camera_score"][step]
        np.testing.assert_allclose(result.camera_logp, camera - logsumexp(camera), 0, 1e-4)
        offsets = result.buttons_logp[::40] - io["cfg_buttons_score_sub"][step]
        np.testing.assert_allclose(offsets, np.median(offsets), 0, 1e-4)
        chosen = result.buttons_logp.argmax(), result.camera_logp.argmax()
        assert chosen == tuple(io["cfg_action"][step])
        np.testing.assert_allclose(result.bbox, io["bbox"][0, step], 0, 1e-4)


@torch.no_grad()
def latents(network, io, known=None):
    """Run both rows through the network, as training does."""
    vision, memory, steps = network.vision, None, []
    for step in range(12):
        rows = [runs.observation(io, row, step) for row in range(2)]
        obs = {key: torch.tensor(np.array([row[key] for row in rows])) for key in rows[0]}
        previous = [action_vector(runs.previous_action(io, row, step)) for row in range(2)]
        prediction, memory = network(
            vision.encode_views(obs["pov"])[:, None],
            vision.encode_goals(vision.encode_views(obs["goal_view"]), obs["goal_mask"]),
            obs["interaction"],
            torch.tensor(np.array(previous))[:, None],
            memory,
            None if known is None else known[:, step, None],
        )
        steps.append(prediction.latent)
    return torch.cat(steps, dim=1)


@pytest.mark.parametrize("name", TINY)
def test_cloning_loss(golden, name):
    policy, io = open_golden(golden, name)
    buttons, camera, real = (torch.tensor(io[f"bc_{x}"]) for x in ("buttons", "camera", "mask"))
    logp = policy.network.action_head.log_prob(latents(policy.network, io), buttons, camera)
    assert cloning_loss(*logp, camera, real).item() == pytest.approx(io["bc_loss"], rel=1e-5)


def test_hiding_the_previous_action(golden):
    policy, io = open_golden(golden, "rocket2_prev9")
    latent = latents(policy.network, io, torch.tensor(io["prev_keep"]).bool())
    camera_logp = policy.network.action_head(latent)[1].detach()
    np.testing.assert_allclose(camera_logp, io["keep_camera_logp"], 0, 1e-4)


@pytest.mark.parametrize("size", ["640x360", "640x480", "320x240", "160x120"])
def test_resizing(golden, size):
    vision = Rocket2Policy.load(golden / "rocket2_noprev1").network.vision
    arrays = np.load(golden / "resize.npz")
    view, mask = arrays[f"frame_{size}"], arrays[f"mask_{size}"]
    np.testing.assert_array_equal(vision.resize_view(view), arrays[f"frame_{size}_to224"])
    np.testing.assert_array_equal(vision.resize_mask(mask), arrays[f"mask_{size}_linear"])


@pytest.fixture(scope="module")
def full_size_tensor():
    """Both sizes have the same backbones, whose 90 million values are slow to draw."""
    kept = functools.cache(seeded_tensor)
    yield lambda key, shape: (kept if "backbone" in key else seeded_tensor)(key, tuple(shape))
    kept.cache_clear()


@pytest.mark.parametrize(("size", "steps"), [("1x", 5), ("1.5x", 4)])
def test_full_size(golden, full_size_tensor, tmp_path, size, steps):
    shapes = json.loads((golden / f"full/rocket2_{size}.shapes.json").read_text())
    weights = tmp_path / "model.safetensors"
    safetensors.numpy.save_file(
        {k: full_size_tensor(k, shape) for k, shape in shapes.items()}, weights
    )
    shutil.copy(golden / f"full/rocket2_{size}.config.json", tmp_path / "config.json")
    policy = Rocket2Policy.load(tmp_path)
    weights.unlink()
    assert (policy.network.settings == PRESETS["paper"]) == (size == "1x")
    io = dict(np.load(golden / f"full/rocket2_{size}.io.npz"))
    runs.assert_matches(runs.infer_row(policy, io, 0, steps), io, 0, 2e-4)


def test_a_hub_id_opens_through_the_hubs_cache(golden, tmp_path, monkeypatch):
    snapshot = hub.empty_snapshot("lab/ROCKET-2-1x-22w", tmp_path, monkeypatch)
    shutil.copytree(golden / "rocket2_prev9", snapshot, dirs_exist_ok=True)
    io = dict(np.load(golden / "rocket2_prev9/io.npz"))
    runs.assert_matches(runs.infer_row(policies.load("lab/ROCKET-2-1x-22w"), io, 0, 3), io, 0, 1e-4)
    with pytest.raises(CheckpointError, match=r"lab/other.*hub did not supply"):
        policies.load("lab/other")


def test_a_released_model_survives_saving_in_our_format(golden, tmp_path):
    policy, io = open_golden(golden, "rocket2_prev9", temperature=0)
    policy.save(tmp_path)
    runs.assert_matches(runs.infer_row(policies.load(tmp_path), io, 1, 12), io, 1, 1e-4)
    policy.reset()
    action = policy.act(runs.observation(io, 0, 0), runs.previous_action(io, 0, 0))
    assert encode_action(action)[0] // 2 == io["buttons_argmax"][0, 0] // 2


def edited_release(golden, folder, drop=None, add=None, **config):
    source = golden / "rocket2_prev9"
    tensors = safetensors.torch.load_file(source / "model.safetensors")
    tensors.pop(drop, None)
    safetensors.torch.save_file(tensors | (add or {}), folder / "model.safetensors")
    (folder / "config.json").write_text(
        json.dumps(json.loads((source / "config.json").read_text()) | config)
    )
    return folder


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"drop": "aux_vis_head.bias"}, "aux_vis_head.bias is missing"),
        ({"add": {"final_ln.bias": torch.zeros(3)}}, r"final_ln.bias is \[3\]"),
        ({"view_backbone": "timm/vit_base_patch16_clip_224.openai"}, "not a DINO"),
    ],
)
def test_a_mismatched_release_names_the_file_and_the_cause(golden, tmp_path, edit, cause):
    with pytest.raises(CheckpointError, match=f"model.safetensors.*{cause}"):
        Rocket2Policy.load(edited_release(golden, tmp_path, **edit))


def test_leftover_tensors_only_warn(golden, tmp_path):
    extra = {"pre_aux_vis_head.weight": torch.zeros(1)}
    with pytest.warns(UserWarning, match="pre_aux_vis_head"):
        Rocket2Policy.load(edited_release(golden, tmp_path, drop="dropout_embedding", add=extra))


@pytest.mark.parametrize("other", ["rocket1", "vpt_hub"])
def test_another_released_model_is_refused(golden, other):
    with pytest.raises(CheckpointError, match="another model"):
        Rocket2Policy.load(golden / other)
