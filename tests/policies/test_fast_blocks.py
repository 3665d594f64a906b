"""Each shortcut of inference, against the plain computation."""

import copy
import functools
import os
import pickle
import platform
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from policies.blocks import attention
from policies.blocks.temporal import TemporalTransformer
from policies.blocks.vit import PostNormLayer
from policies.fast import int8, kernels
from policies.fast.linears import PackedLinear, has_native_bfloat16, pack_linears
from policies.fast.precision import checked_device, mixed_precision, prepare_for_inference

is_x86 = platform.machine() == "x86_64"


@settings(max_examples=25)
@given(st.integers(1, 20), st.lists(st.tuples(st.integers(1, 6), st.booleans()), max_size=12))
@torch.inference_mode()
def test_a_ring_remembers_and_forgets_like_a_growing_memory(window, chunks):
    torch.manual_seed(0)
    transformer = TemporalTransformer(width=8, heads=2, layers=2, window=window)
    ring, memory = transformer.new_ring(2, chunk_tokens=6), None
    for count, forgets in chunks:
        tokens = torch.randn(2, count, 8)
        expected, memory = transformer(tokens, memory)
        torch.testing.assert_close(transformer(tokens, ring)[0], expected)
        if forgets:
            memory, ring.age[0] = memory.forgetting(torch.tensor([True, False])), 0


@pytest.mark.parametrize(("outputs", "known"), [(3, 0), (None, 4), (None, 0)])
def test_a_fusion_layers_shortcuts_keep_torchs_outputs_and_gradients(outputs, known):
    torch.manual_seed(0)
    plain = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True).double()
    nn.init.normal_(plain.self_attn.in_proj_bias)
    layer = PostNormLayer(16, 2, outputs).double()
    layer.load_state_dict(
        {
            name.removeprefix("self_attn.").replace("in_proj_", "qkv."): tensor
            for name, tensor in plain.state_dict().items()
        }
    )
    x, direction = torch.randn(2, 2, 10, 16, dtype=torch.double)
    ours, theirs = layer(x, layer.qkv(x[:, -known:]) if known else None), plain(x)[:, :outputs]
    torch.testing.assert_close(ours, theirs)
    ((ours + theirs) * direction[:, :outputs]).sum().backward()
    torch.testing.assert_close(layer.qkv.weight.grad, plain.self_attn.in_proj_weight.grad)
    torch.testing.assert_close(layer.qkv.bias.grad, plain.self_attn.in_proj_bias.grad)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_packed_layers_follow_their_weights_through_training_and_copying(dtype):
    torch.manual_seed(0)
    network, x = nn.Sequential(nn.Linear(1024, 512)).to(dtype), torch.randn(2, 3, 1024).to(dtype)
    pack_linears(network)
    is_supported = is_x86 and (dtype == torch.float32 or has_native_bfloat16())
    assert isinstance(network[0], PackedLinear) == is_supported
    for _ in range(2):
        for each in (network, copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
            with torch.inference_mode():
                torch.testing.assert_close(each(x), F.linear(x, *network.parameters()))
        network(x).sum().backward()
        torch.optim.SGD(network.parameters(), 0.01).step()


def test_packed_layers_follow_mixed_precision():
    network, x = nn.Sequential(nn.Linear(1024, 512)), torch.randn(3, 1024).bfloat16()
    pack_linears(network)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(network(x), F.linear(x, *network.parameters()))


@pytest.mark.parametrize("write", ["fused step", "through data", "load in inference mode"])
def test_packed_layers_follow_writes_that_torch_does_not_count(write):
    with torch.inference_mode(write == "load in inference mode"):
        network, x = nn.Sequential(nn.Linear(1024, 512)), torch.randn(3, 1024)
    pack_linears(network)
    with torch.inference_mode():
        before = network(x)
    if write == "fused step":
        network(x).sum().backward()
        torch.optim.AdamW(network.parameters(), fused=True).step()
    elif write == "through data":
        network[0].weight.data.mul_(2)
    with torch.inference_mode():
        if write == "load in inference mode":
            network[0].load_state_dict(nn.Linear(1024, 512).state_dict())
        assert not torch.allclose(network(x), before)
        torch.testing.assert_close(network(x), F.linear(x, *network.parameters()))


@pytest.mark.parametrize("device", ["mps", "xpu", "meta", "cuda:99", "gpu"])
def test_a_device_that_is_not_here_is_refused(device):
    with pytest.raises(ValueError, match="device"):
        checked_device(device)


def check_int8_against_whole_numbers():
    """Values that lie on the grids once mixed, and the largest that do, must multiply exactly."""
    random, highest = np.random.default_rng(0), int8._exact_kernel()[1]
    for tokens, inputs, outputs in ((1, 2, 7), (1, 300, 65), (11, 1024, 80), (197, 768, 64)):
        weights = random.integers(-127, 128, (outputs, inputs))
        weights[0], weights[1], weights[:, 0] = 127, -127, 127
        codes = random.integers(0, highest, (tokens, inputs), endpoint=True)
        codes[0], codes[:, 0], codes[:, 1] = highest, 0, highest
        x = (codes - random.integers(300, size=(tokens, 1))) * random.uniform(1, 9, (tokens, 1))
        parts = np.gcd(inputs, 16)
        mixing = np.kron(scipy.linalg.hadamard(parts), np.eye(inputs // parts))
        layer = nn.Linear(inputs, outputs).requires_grad_(False)
        layer.weight.copy_(torch.tensor(weights @ mixing / 64))
        expected = x @ weights.T / 64 + layer.bias.numpy()
        found = int8.Int8Linear(layer)(torch.tensor(x @ mixing / parts).float())
        np.testing.assert_allclose(found, expected, 0, 1e-5 * np.abs(expected).max())
    return highest


def test_int8_is_exact_on_its_grid():
    assert check_int8_against_whole_numbers() in (127, 255)


def test_int8_is_exact_on_its_grid_without_x86(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    monkeypatch.setattr(int8, "_exact_kernel", int8._exact_kernel.__wrapped__)
    monkeypatch.delattr(int8, "_onednn_product")
    assert check_int8_against_whole_numbers() == 255


def test_int8_is_exact_without_vnni_and_loading_leaves_torchs_compiler_out():
    """Both need a new process, which is slow to start."""
    program = """
import sys
from policies import Rocket2Policy
from policies.rocket2 import PRESETS
from policies.rocket2.network import Rocket2Network
from tests.policies.test_fast_blocks import check_int8_against_whole_numbers, torch
Rocket2Policy.load("nano")
with torch.device("meta"):
    Rocket2Network(PRESETS["paper"])
print("torch._dynamo" in sys.modules, check_int8_against_whole_numbers())
"""
    without_vnni = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=without_vnni, text=True)
    assert printed.split() == ["False", "127" if is_x86 else "255"]


@torch.no_grad()
def test_int8_keeps_small_and_constant_tokens_beside_a_huge_one_and_can_be_pickled():
    torch.manual_seed(0)
    layer, x = nn.Linear(64, 32, bias=False), torch.randn(4, 64)
    x[0], x[1], x[2] = 1e4 * x[0], 0, -3
    rough = int8.Int8Linear(layer)
    assert torch.equal(rough(x), pickle.loads(pickle.dumps(rough))(x))
    errors = (rough(x) - layer(x)).norm(dim=1)
    assert (errors <= 0.03 * layer(x).norm(dim=1) + 1e-20).all()


@torch.no_grad()
def test_int8_keeps_small_channels_beside_a_huge_one():
    torch.manual_seed(0)
    layer, x = nn.Linear(768, 64, bias=False), torch.randn(8, 768)
    layer.weight[:, 5], x[:, 5] = 0, 100
    error = (int8.Int8Linear(layer)(x) - layer(x)).norm() / layer(x).norm()
    assert error < 0.09  # Unmixed, a step of 103 / 255 would give 0.12, and 7 bits twice that.


@given(st.integers(1, 410), st.sampled_from([0, 1, 30, 1e30]), st.sampled_from([-500, 0, 500]))
def test_the_bfloat16_softmax_is_within_its_rounding(keys, spread, centre):
    scores = (centre + spread * torch.randn(3, keys, generator=torch.manual_seed(0))).bfloat16()
    expected = scores.double().softmax(-1)
    kernels.softmax_bfloat16(scores.view(torch.int16).numpy())
    torch.testing.assert_close(scores.double(), expected, rtol=0.0045, atol=1e-20)


@pytest.mark.parametrize("masks", [False, True])
@torch.inference_mode()
def test_bfloat16_attention_by_products_is_close_to_the_fused_kernel(masks, monkeypatch):
    monkeypatch.setattr(attention, "has_native_bfloat16", lambda: True)
    qkv = torch.randn(3, 2, 2, 130, 8, generator=torch.manual_seed(0)).bfloat16()
    bias = torch.full((2, 2, 130, 130), -torch.inf).triu(1) if masks else None
    expected = F.scaled_dot_product_attention(*qkv.float(), bias, scale=0.3)
    found = attention.attend(*qkv, 0.3, bias.bfloat16() if masks else None)
    torch.testing.assert_close(found.float(), expected, rtol=0, atol=0.03)


@torch.inference_mode()
def test_an_int8_networks_long_memory_is_bfloat16_and_stays_close(monkeypatch):
    monkeypatch.setattr(attention, "has_native_bfloat16", lambda: True)
    torch.manual_seed(0)
    transformer, tokens = TemporalTransformer(32, 2, 2, window=120), torch.randn(1, 200, 32)
    expected = transformer(tokens, None)[0]
    prepare_for_inference(transformer, torch.device("cpu"), "int8")
    ring = transformer.new_ring(1, chunk_tokens=20)
    found = torch.cat([transformer(chunk, ring)[0] for chunk in tokens.split(20, dim=1)], dim=1)
    assert ring.blocks[0][0].dtype == torch.bfloat16
    torch.testing.assert_close(found, expected, rtol=0, atol=0.03)


@pytest.mark.parametrize(
    "use", [functools.partial(prepare_for_inference, nn.Linear(2, 2)), mixed_precision]
)
def test_a_precision_that_the_device_would_emulate_is_warned_of(use, monkeypatch, recwarn):
    monkeypatch.setattr("policies.fast.precision.has_native_bfloat16", lambda: False)
    use(torch.device("cpu"), "float32")
    assert not recwarn
    with pytest.warns(UserWarning, match="no bfloat16 arithmetic"):
        use(torch.device("cpu"), "bfloat16")
