"""The encoder's own convolutions against torch's."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from policies import VPTEncoder
from policies.vpt import VPTSettings, fast_stacks, winograd
from tests.policies.vpt import tiny

SUITED = replace(tiny.SETTINGS, channels=(32, 16), image_size=(48, 16))


@torch.no_grad()
def by_torch(network, frames):
    return network(torch.tensor(network.resize(frames)))[0].numpy()


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


@settings(max_examples=30)
@given(
    tiles=st.tuples(st.integers(1, 7), st.sampled_from([1, 2, 7, 11, 33])),
    inputs=st.sampled_from([3, 16, 48]),
    outputs=st.sampled_from([16, 32]),
    adding=st.booleans(),
)
def test_a_convolution_of_any_shape(tiles, inputs, outputs, adding):
    generator, sides = torch.Generator().manual_seed(0), [winograd.TILE * x for x in tiles]
    shapes = (*sides, inputs), inputs, inputs, (outputs, inputs, 3, 3), outputs, (*sides, outputs)
    image, gains, shifts, weight, bias, out = (
        torch.empty(shape).normal_(generator=generator) for shape in shapes
    )
    normed = (image * gains + shifts).permute(2, 0, 1).double()
    convolved = F.conv2d(normed, weight.double(), bias.double(), padding=1).permute(1, 2, 0)
    expected = convolved.relu() + out * adding
    kernels = winograd.transformed_kernels(weight)
    arrays = image.numpy(), gains.numpy(), shifts.numpy(), kernels
    winograd.convolve(*arrays, bias.numpy(), out.numpy(), adding)
    np.testing.assert_allclose(out, expected, 0, 2e-5 * expected.max().item())


@pytest.mark.parametrize(
    ("threads", "steps", "is_fast"),
    [(1, 5, True), (3, 5, True), (7, 1, False)],
    indirect=["threads"],
)
def test_by_default_the_encoder_gives_torchs_latents_its_own_way(threads, steps, is_fast):
    network, frames, calls = tiny.network(SUITED), tiny.frames(2, steps), []
    frames[0, 0] = 0  # A loading screen has next to no variance for the norms.
    expected = by_torch(network, frames)
    network.img_process.cnn["stacks"].register_forward_hook(lambda *_: calls.append(1))
    np.testing.assert_allclose(VPTEncoder(network).advance(frames)[0], expected, 0, 1e-4)
    assert bool(calls) != is_fast


@pytest.mark.parametrize("times", [1, 2, 3])
def test_the_released_models_are_suited(times):
    assert fast_stacks.suits(VPTSettings(channels=(64 * times, 128 * times, 128 * times)))


@pytest.mark.parametrize("change", [{"channels": (32, 24)}, {"image_size": (48, 24)}])
def test_other_sizes_are_left_to_torch(change):
    network, frames = tiny.network(replace(SUITED, **change)), tiny.frames(1, 2)
    np.testing.assert_array_equal(VPTEncoder(network).advance(frames)[0], by_torch(network, frames))


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "bfloat16"), ("cpu", "int8"), ("cuda", "float32"), ("cuda", "bfloat16")],
)
def test_each_device_and_precision_stays_close(device, precision):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("There is no GPU.")
    network, frames = tiny.network(SUITED), tiny.frames(1, 6)
    encoder = VPTEncoder(copy.deepcopy(network), device=device, precision=precision)
    exact = by_torch(network, frames)
    assert np.abs(encoder.advance(frames)[0] - exact).mean() < 0.1 * np.abs(exact).mean()
