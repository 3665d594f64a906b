"""VPT against the official code's outputs on random weights."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import policies
from envwrappers.codec import decode_action
from policies import VPTEncoder, VPTPolicy
from policies.vpt import VPTSettings
from policies.vpt.loading import load_network, network_from_release
from policies.vpt.released import Release
from tests.policies.seeded_weights import seeded_tensor
from tests.policies.vpt import tiny

TINY = ["vpt_openai", "vpt_hub"]


def read_io(file):
    io = dict(np.load(file))
    return io, io["frames"][io["frame_index"]]


@torch.no_grad()
def assert_actions_match(network, latent, io, tolerance):
    buttons, camera = network.log_probs(torch.as_tensor(latent))
    np.testing.assert_allclose(camera, io["camera_logp"], 0, tolerance)
    np.testing.assert_allclose(buttons[..., ::40], io["buttons_logp_sub"], 0, tolerance)
    np.testing.assert_allclose(buttons[:, -1], io["buttons_logp_last"], 0, tolerance)


@pytest.mark.parametrize("chunk", [1, 4, 20])
@pytest.mark.parametrize("name", TINY)
def test_latents_and_actions_in_chunks_of_any_length(golden, name, chunk):
    io, frames = read_io(golden / name / "io.npz")
    encoder, state, latents = VPTEncoder.load(golden / name), None, []
    assert io["first"][1, 1:].any()
    starts = sorted({*range(0, frames.shape[1], chunk), *np.flatnonzero(io["first"].any(0))})
    for start, part in zip(starts, np.split(frames, starts[1:], axis=1), strict=True):
        latent, state = encoder.advance(part, encoder.forget(state, io["first"][:, start]))
        latents.append(latent)
    latent = np.concatenate(latents, axis=1)
    np.testing.assert_allclose(latent, io["latent"], 0, 1e-4)
    assert_actions_match(encoder.network, latent, io, 1e-4)


@pytest.mark.parametrize("name", TINY)
def test_the_policy_takes_the_official_likeliest_actions(golden, name):
    io, frames = read_io(golden / name / "io.npz")
    policy = policies.load(golden / name, temperature=0)
    assert type(policy) is VPTPolicy
    for step in range(frames.shape[1]):
        policy.reset_rows(io["first"][:, step])
        actions = policy.act_rows([tiny.observation(frame) for frame in frames[:, step]])
        classes = io["buttons_argmax"][:, step], io["camera_logp"][:, step].argmax(-1)
        np.testing.assert_equal(actions, list(map(decode_action, *classes)))


@pytest.mark.parametrize("size", ["640x360", "640x480", "320x240", "160x120"])
def test_resizing(golden, size):
    arrays = np.load(golden / "resize.npz")
    resized = load_network(golden / "vpt_hub").resize(arrays[f"frame_{size}"])
    np.testing.assert_array_equal(resized, arrays[f"frame_{size}_to128"])


def test_the_full_size_1x_model_past_the_end_of_its_window(golden, tmp_path):
    shapes = json.loads((golden / "full/vpt_1x.shapes.json").read_text())
    file = tmp_path / "foundation-model-1x.weights"
    torch.save({k: torch.from_numpy(seeded_tensor(k, shape)) for k, shape in shapes.items()}, file)
    encoder = VPTEncoder.load(file)
    file.unlink()
    assert encoder.network.settings == VPTSettings(temperature=2)
    io, frames = read_io(golden / "full/vpt_1x.io.npz")
    prefix = encoder.encode(frames[0, :2])
    np.testing.assert_allclose(prefix[:, ::8], io["latent_sub"][0, :2], 0, 2e-4)
    with torch.no_grad():  # The 140 steps show 8 frames, so each is embedded once.
        embedded = encoder.network.embed(torch.tensor(io["frames"]))
        latent, _ = encoder.network.remember(embedded[torch.tensor(io["frame_index"]).long()])
    np.testing.assert_allclose(latent[..., ::8], io["latent_sub"], 0, 2e-4)
    assert_actions_match(encoder.network, latent, io, 2e-4)


@pytest.mark.parametrize("times", [2, 3])
def test_the_wider_models_fit_tensor_for_tensor(golden, times):
    file = golden / f"full/vpt_{times}x.shapes.json"
    shapes = json.loads(file.read_text())
    tensors = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
    network = network_from_release(Release(file, tensors, file, temperature=1))
    channels = (64 * times, 128 * times, 128 * times)
    wider = replace(VPTSettings(), channels=channels, width=1024 * times, heads=8 * times)
    assert network.settings == wider
