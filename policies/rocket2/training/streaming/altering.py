"""Alters pictures on the device each time they are learned, so that none is learned by heart."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

_RECOLOURED_SHARE = 0.4
_GAMMAS, _GAINS = (0.7, 1.25), (0.75, 1.25)
_MAX_ZOOM = 1.35


def mirrored_where(images: Tensor, chosen: Tensor) -> Tensor:
    """Take (image, row, column, ...) and bool (image,)."""
    return torch.where(_each(chosen, images), images.flip(2), images)


def draw_colours(count: int, device: torch.device) -> Tensor:
    """Return (count, channel, 3): the channel that each takes, its gamma and its gain."""
    chances = torch.rand(count, 3, 3, device=device)
    gammas, gains = chances[:, :1, 1].expand(-1, 3), chances[..., 2]
    drawn = [chances[..., 0].argsort(1), _between(_GAMMAS, gammas), _between(_GAINS, gains)]
    unchanged = F.pad(torch.arange(3.0, device=device)[:, None], (0, 2), value=1)
    changes = torch.rand(count, 1, 1, device=device) < _RECOLOURED_SHARE
    return torch.where(changes, torch.stack(drawn, dim=-1), unchanged)


def recoloured(views: Tensor, colours: Tensor) -> Tensor:
    """Take and return uint8 (image, height, width, 3)."""
    channels, gammas, gains = colours[:, None, None].half().unbind(-1)
    levels = views.gather(-1, channels.long().expand_as(views)).half()
    return levels.div_(255).pow_(gammas).mul_(255 * gains).round_().clamp_(max=255).byte()


def draw_crops(count: int, share: float, device: torch.device) -> Tensor:
    """Return (count, 3): a width, and then a middle, where the picture runs from -1 to 1."""
    chances = torch.rand(count, 4, device=device)
    widths = torch.where(chances[:, :1] < share, 1 / _between((1, _MAX_ZOOM), chances[:, 1:2]), 1)
    return torch.cat([widths, (1 - widths) * (2 * chances[:, 2:] - 1)], dim=1)


def cropped_views(views: Tensor, crops: Tensor) -> Tensor:
    return _sampled(views.float(), crops, "bilinear").round_().byte().contiguous()


def cropped_objects(objects: Tensor, crops: Tensor) -> Tensor:
    return _sampled(objects[..., None].float(), crops, "nearest")[..., 0].byte()


def cropped_points(points: Tensor, crops: Tensor) -> Tensor:
    """Take and return (image, row, column, 4). A flat surface's points stay on it."""
    places, depths = points.tensor_split([3], dim=-1)
    # These, and not the points themselves, change evenly across the picture of a plane.
    even = torch.cat([places, torch.ones_like(depths)], dim=-1) / depths
    places, nearness = _sampled(even, crops, "bilinear").tensor_split([3], dim=-1)
    # A match's reach follows the depth, and a zoomed patch covers less.
    widths = _each(crops[:, 0], points)
    zoomed = torch.cat([places, widths.expand_as(depths)], dim=-1) / nearness
    return torch.where(widths < 1, zoomed, points)


def labels_of(objects: Tensor, count: int, mask_size: tuple[int, int]) -> tuple[Tensor, ...]:
    """Return (image, object, ...) of masks, places and visibility, as ``stored`` gives them."""
    numbers = torch.arange(1, count + 1, dtype=objects.dtype, device=objects.device)
    pixels = (objects[:, None] == numbers[:, None, None]).half()
    masks = F.avg_pool2d(pixels, objects.shape[-1] // mask_size[0]).float()
    spans = [_span(pixels.sum(across).float()) for across in (-2, -1)]
    visible = masks.amax((-2, -1)) > 0
    return masks, torch.stack(spans, dim=-1).flatten(-2) * visible[..., None], visible


def _span(counts: Tensor) -> Tensor:
    """Return the (..., 3) middle, start and end of (..., pixel), in fractions."""
    size = counts.shape[-1]
    starts = torch.arange(size, device=counts.device) / size
    middle = (counts * starts).sum(-1) / counts.sum(-1).clamp(min=1) + 0.5 / size
    first, last = torch.where(counts > 0, starts, 1).amin(-1), (starts * (counts > 0)).amax(-1)
    return torch.stack([middle, first, last + 1 / size], dim=-1)


def _sampled(images: Tensor, crops: Tensor, mode: str) -> Tensor:
    """Take and return (image, row, column, channel)."""
    ys, xs = ((2 * torch.arange(x, device=crops.device) + 1) / x - 1 for x in images.shape[1:3])
    whole = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1)
    grid = torch.addcmul(crops[:, None, None, 1:], whole, crops[:, None, None, :1])
    sampled = F.grid_sample(images.permute(0, 3, 1, 2), grid, mode, "border", align_corners=False)
    return sampled.permute(0, 2, 3, 1)


def _between(bounds: tuple[float, float], shares: Tensor) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * shares


def _each(values: Tensor, images: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (images.ndim - 1))
