import pytest
import torch

from policies.vpt.impala import _ImageNorm


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    ("channels", "width"), [(8, 12), (8, 6), (8, 5), (3, 20), (16, 4), (64, 4)]
)
def test_the_norm_in_bfloat16_has_the_values_and_gradients_of_its_formula(channels, width, layout):
    generator, norm = torch.Generator().manual_seed(width), _ImageNorm(channels)
    images, weights = torch.randn(2, 2, channels, 3, width, generator=generator).bfloat16()
    images = (3 * images + 1).contiguous(memory_format=layout).requires_grad_()
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter, generator=generator)
    variance, mean = torch.var_mean(images.float(), (1, 2, 3), correction=0, keepdim=True)
    standard = (images - mean) / (variance + norm.eps).sqrt()
    expected = standard * norm.weight[:, None, None] + norm.bias[:, None, None]

    def with_gradients(output):
        return output.float(), *torch.autograd.grad(output, [images, *norm.parameters()], weights)

    torch.testing.assert_close(
        with_gradients(norm(images)), with_gradients(expected), rtol=0.02, atol=0.02
    )
