"""VPT's image encoder, an IMPALA network. Parameter names follow the released files."""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.temporal import NormedLinear
from policies.vpt.settings import VPTSettings

_DENSE_WIDTH = 256  # The same at every released width.
_BLOCKS_PER_STACK = 2
_RGB = 3
# A CPU is about 1.4 times quicker on groups of images whose largest activation is near this size.
_CPU_GROUP_VALUES = 2_400_000
_MIN_CPU_GROUP_IMAGES = 8
_BFLOAT16_VECTOR_VALUES = 32


class _ImageNorm(nn.GroupNorm):
    """Normalises each image as a whole, with a gain and a shift for each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__(1, channels)

    def forward(self, x: Tensor) -> Tensor:
        images, channels, height, width = x.shape
        pixels = math.gcd(max(_BFLOAT16_VECTOR_VALUES // channels, 1), width)
        if not (x.is_cpu and x.dtype == torch.bfloat16 and pixels > 1):
            return super().forward(x)
        # A CPU takes channels that fill no vector one by one, ten times as slowly. Neighbouring
        # pixels can pass for more channels, since all share one mean.
        wide = x.permute(0, 2, 3, 1).reshape(images, height, -1, pixels * channels)
        gain, shift = self.weight.repeat(pixels), self.bias.repeat(pixels)
        wide = F.group_norm(wide.permute(0, 3, 1, 2), 1, gain, shift, self.eps)
        return wide.permute(0, 2, 3, 1).reshape(images, height, width, -1).permute(0, 3, 1, 2)


class _NormedConv(nn.Module):
    """A norm, a convolution, then ReLU. The one that reads pixels has a bias and no norm."""

    def __init__(self, inputs: int, outputs: int, reads_pixels: bool = False) -> None:
        super().__init__()
        self.norm = nn.Identity() if reads_pixels else _ImageNorm(inputs)
        self.layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=reads_pixels)

    def before_relu(self, x: Tensor) -> Tensor:
        return self.layer(self.norm(x))

    def forward(self, x: Tensor) -> Tensor:
        return self.before_relu(x).relu_()


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv0 = _NormedConv(channels, channels)
        self.conv1 = _NormedConv(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv1(self.conv0(x))


class _Stack(nn.Module):
    def __init__(self, inputs: int, outputs: int, reads_pixels: bool) -> None:
        super().__init__()
        self.firstconv = _NormedConv(inputs, outputs, reads_pixels)
        self.n = _ImageNorm(outputs)
        self.blocks = nn.Sequential(*(_Residual(outputs) for _ in range(_BLOCKS_PER_STACK)))

    def forward(self, x: Tensor) -> Tensor:
        # ReLU and the maximum commute, and pooling first leaves a quarter of the values.
        pooled = F.max_pool2d(self.firstconv.before_relu(x), 3, stride=2, padding=1)
        return self.blocks(self.n(pooled.relu_()))


class ImageEncoder(nn.Module):
    """Turns uint8 (image, height, width, 3) into (image, the network's width)."""

    def __init__(self, settings: VPTSettings) -> None:
        super().__init__()
        sizes = enumerate(pairwise((_RGB, *settings.channels)))
        stacks = nn.Sequential(*(_Stack(*pair, reads_pixels=index == 0) for index, pair in sizes))
        cells = math.prod(math.ceil(side / 2 ** len(stacks)) for side in settings.image_size)
        dense = NormedLinear(cells * settings.channels[-1], _DENSE_WIDTH)
        self.cnn = nn.ModuleDict({"stacks": stacks, "dense": dense})
        self.linear = NormedLinear(_DENSE_WIDTH, settings.width)
        fitting = _CPU_GROUP_VALUES // (settings.channels[0] * math.prod(settings.image_size))
        self._cpu_group_images = max(fitting, _MIN_CPU_GROUP_IMAGES)

    def forward(self, images: Tensor) -> Tensor:
        groups = images.split(self._cpu_group_images) if images.is_cpu else (images,)
        return self.project(torch.cat([self.convolve(group) for group in groups]))

    def convolve(self, images: Tensor) -> Tensor:
        # The permuted view is channels-last in memory, which the convolutions then keep.
        x = torch.div(images, 255).to(self.linear.norm.weight.dtype).permute(0, 3, 1, 2)
        return self.cnn["stacks"](x).flatten(1)

    def project(self, features: Tensor) -> Tensor:
        return self.linear(self.cnn["dense"](features))
