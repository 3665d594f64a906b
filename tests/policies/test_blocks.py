import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from policies.blocks.action_heads import FactoredHead, cloning_loss
from policies.blocks.muon import orthogonalised
from policies.blocks.temporal import TemporalTransformer
from policies.fast.precision import flushing_denormals


@given(st.integers(1, 7), st.lists(st.integers(1, 6), min_size=1, max_size=5))
def test_chunks_of_any_length_equal_one_pass_and_memory_stays_within_the_window(window, chunks):
    torch.manual_seed(0)
    transformer = TemporalTransformer(width=8, heads=2, layers=2, window=window)
    tokens, memory, outputs = torch.randn(2, sum(chunks), 8), None, []
    for chunk in tokens.split(chunks, dim=1):
        output, memory = transformer(chunk, memory)
        outputs.append(output)
        assert all(keys.shape[2] < window for keys, _ in memory.blocks)
    torch.testing.assert_close(torch.cat(outputs, dim=1), transformer(tokens, None)[0])


@given(st.integers(0, 8640), st.integers(0, 120))
def test_the_factored_heads_shortcut_agrees_with_its_full_table(buttons, camera):
    torch.manual_seed(0)
    head, latent = FactoredHead(4), torch.randn(4)
    buttons_logp, camera_logp = head(latent)
    picked = head.log_prob(latent, torch.tensor(buttons), torch.tensor(camera))
    torch.testing.assert_close(picked, (buttons_logp[buttons], camera_logp[camera]))
    assert buttons_logp.exp().sum().item() == pytest.approx(1)


def test_hand_worked_cloning_loss():
    buttons_logp, camera_logp = torch.full((2, 2), math.log(0.5)), torch.full((2, 2), -1.0)
    camera, real = torch.tensor([[60, 61], [0, 0]]), torch.tensor([[1, 1], [1, 0]])
    # Three real steps, of which two move the camera, over two clips.
    expected = (3 * math.log(2) + 2) / 2
    assert cloning_loss(buttons_logp, camera_logp, camera, real).item() == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalising_approaches_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix[None])[0] - left @ right, 2) < 0.35


def test_denormals_are_flushed_only_inside_the_block_however_it_ends():
    def smallest_product():
        return (torch.tensor(1e-20) * 1e-20).item()

    with flushing_denormals():
        with flushing_denormals():
            pass
        assert smallest_product() == 0
    with pytest.raises(ZeroDivisionError), flushing_denormals():
        1 / smallest_product()
    assert smallest_product() == pytest.approx(1e-40, rel=1e-3, abs=0)
