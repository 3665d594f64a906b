"""Reads a goal from an image and a mask, as paint programs save them."""

from __future__ import annotations

from typing import Literal, get_args

import cv2
import numpy as np

from envwrappers.goals import Goal, resize_mask
from envwrappers.images import ImageSource, name_of, read_image, read_rgba

#: Which of a mask's two tones is the object. With transparency, opaque counts as light.
Tone = Literal["light", "dark"]

# The tone that fills most of the frame's edge is the paper. Short of that, light is the object by
# convention, though between these two shares of the edge it could be either.
_LIGHT_OBJECT_EDGE_SHARE = 0.55
_LIGHT_PAPER_EDGE_SHARE = 0.75
#: How far, as a share of the contrast, noise and soft edges may take a pixel from its tone.
_TONE_TOLERANCE = 0.25
_LEAST_LOSSY_CONTRAST = 32
#: The most that red, green and blue differ in what counts as black, grey or white.
_GREY_SPREAD = 32
#: A lossless file with so few levels has no soft edges, so each level is meant.
_MOST_LABELS = 8
#: Transparency within this share of the shorter side from the edge is a margin, and no mark.
_MARGIN_SHARE = 0.03
#: An outline encloses over this many times its own area.
_OUTLINE_RATIO = 4
#: A picture within a margin covers this share of the image, and fills this share of its outline.
_PANEL_SHARE, _PANEL_OUTLINE_SHARE = 0.25, 0.8
#: Fewer pixels than this, in a file with soft edges, are noise and no object.
_SPECK_PIXELS = 16
_PATCH = np.ones((5, 5), np.uint8)


def read_goal(
    image: ImageSource, mask: ImageSource, interaction: int | str, marked: Tone | None = None
) -> Goal:
    """Return the goal in two files. The mask may be a scaled copy of the image's size."""
    view = read_image(image)
    return Goal(view, read_mask(mask, marked, size=view.shape[1::-1]), interaction)


def read_mask(
    source: ImageSource, marked: Tone | None = None, size: tuple[int, ...] | None = None
) -> np.ndarray:
    """Return a painted mask as uint8 0/1 (height, width), or raise ``ValueError``.

    It is one colour on another, or anything on a transparent layer. A soft edge is cut half way.

    Args:
        marked: which tone is the object; by default, the one that is not the paper.
        size: the (width, height) of its image, to which it is scaled.
    """
    if marked not in (None, *get_args(Tone)):
        raise ValueError(f"marked is one of {get_args(Tone)}, not {marked!r}.")
    pixels, lossy = read_rgba(source, "mask")
    try:
        light = _light_part(pixels, lossy)
        if marked is None and (_is_a_panel(light) or _is_a_panel(~light)):
            raise ValueError(
                "it looks like a mask within a margin, as a saved plot has, so it is unclear which "
                "part is the object. Save it without the margin or, if the object is a rectangle "
                "with holes, say which tone is marked: 'light' or 'dark'."
            )
        mask = light if (marked or _likely_tone(light, pixels)) == "light" else ~light
        if marked is None and _is_only_an_outline(mask.astype(np.uint8)):
            raise ValueError(
                "it is an outline round far more than it covers. Fill it in or, if the object is "
                "a ring, say which tone is marked: 'light' or 'dark'."
            )
        return mask.astype(np.uint8) if size is None else _scaled(mask, *size)
    except ValueError as error:
        raise ValueError(f"Cannot use {name_of(source, 'mask')}: {error}") from None


def _light_part(pixels: np.ndarray, lossy: bool) -> np.ndarray:
    colours, opaque = pixels[..., :3].astype(np.float32), _painted(pixels[..., 3])
    if not opaque.any():
        raise ValueError("it is wholly transparent, so nothing is marked.")
    if opaque.all():
        return _lighter_of_two_tones(colours, lossy)
    if opaque.mean() <= 0.5:
        return opaque
    # A page that fills most of the frame may be the mask itself, with a margin or a slip of the
    # eraser. Only if it has no two tones does its transparency mark anything.
    colours[~opaque] = np.quantile(colours[opaque], 0.5, axis=0, method="lower")
    try:
        return _lighter_of_two_tones(colours, lossy)
    except ValueError:
        margin = round(_MARGIN_SHARE * min(opaque.shape))
        if margin and opaque[margin:-margin, margin:-margin].all():
            raise
        return opaque


def _painted(alpha: np.ndarray) -> np.ndarray:
    """Cut at half of the faintest flat paint, as strokes of a translucent brush pile up."""
    is_flat = cv2.morphologyEx(alpha, cv2.MORPH_GRADIENT, _PATCH) == 0
    levels = alpha[is_flat & (alpha > max(alpha.min(), alpha.max() / 10))]
    return alpha > (levels.min() if levels.size else alpha.max()) / 2


def _is_only_an_outline(mask: np.ndarray) -> bool:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return bool(sum(map(cv2.contourArea, contours)) > _OUTLINE_RATIO * mask.sum())


def _is_a_panel(tone: np.ndarray) -> bool:
    """Whether it is a large rectangle with something in it, and a margin on opposite sides."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(tone.astype(np.uint8), connectivity=4)
    if len(stats) < 2:
        return False
    largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    left, top, width, height, _ = stats[largest]
    panel = pieces[top : top + height, left : left + width] == largest
    has_margins = 0 < left < tone.shape[1] - width or 0 < top < tone.shape[0] - height
    # A soft or compressed edge is ragged, so the outline is taken a little way in.
    if not has_margins or panel.size < _PANEL_SHARE * tone.size or min(width, height) < 8:
        return False
    inner = panel[1:-1, 1:-1]
    outline = np.concatenate([inner[0], inner[-1], inner[:, 0], inner[:, -1]])
    has_corners = inner[[0, 0, -1, -1], [0, -1, 0, -1]].sum() >= 3
    has_content = np.sum(~inner) >= _SPECK_PIXELS
    return bool(has_corners and has_content and outline.mean() >= _PANEL_OUTLINE_SHARE)


def _lighter_of_two_tones(colours: np.ndarray, lossy: bool) -> np.ndarray:
    common = np.quantile(colours.reshape(-1, 3), 0.5, axis=0, method="lower")
    if not (colours == common).all(axis=2).any():  # Two colours that share the image equally.
        common = colours[0, 0]
    distances = np.linalg.norm(colours - common, axis=2)
    if distances.max() <= (_LEAST_LOSSY_CONTRAST if lossy else 0):
        raise ValueError("it is all one colour, so nothing is marked.")
    rare = np.median(colours[distances > (1 - _TONE_TOLERANCE) * distances.max()], axis=0)
    dark, light = sorted((common, rare), key=lambda tone: (tone.sum(), *tone))
    contrast = light - dark
    lightness = (colours - dark) @ contrast / (contrast @ contrast)
    aside = np.linalg.norm(colours - dark - lightness[..., None] * contrast, axis=2)
    if _has_further_tones(lightness, aside / np.linalg.norm(contrast), lossy):
        raise ValueError(
            "it has more than two colours, so it is a picture or marks several objects. Paint "
            "one object in one colour, on a plain or transparent layer, and save that layer alone."
        )
    return lightness > 0.5


def _has_further_tones(lightness: np.ndarray, aside: np.ndarray, lossy: bool) -> bool:
    """Tell a third colour from an edge, which is thin or else slopes from one tone to the other.

    Args:
        lightness: from 0 at the dark tone to 1 at the light one.
        aside: the distance from any blend of the two, in the same unit.
    """
    from_either = np.minimum(np.abs(lightness), np.abs(1 - lightness))
    is_exact = not lossy and len(np.unique(lightness)) <= _MOST_LABELS
    between = from_either > (1e-6 if is_exact else _TONE_TOLERANCE)
    is_flat = cv2.morphologyEx(lightness, cv2.MORPH_GRADIENT, _PATCH) < 0.005
    has_other_hue = cv2.erode((aside > _TONE_TOLERANCE).astype(np.uint8), _PATCH).any()
    if has_other_hue or (between & is_flat).any() or between.mean() > 0.25:
        return True
    # A thin third colour is no edge if the two tones do not meet there.
    is_third = between | (aside > _TONE_TOLERANCE)
    is_rare = ~is_third & ((lightness > 0.5) != (np.median(lightness) > 0.5))
    if is_exact:
        strays = is_third & (cv2.dilate(is_rare.astype(np.uint8), _PATCH) == 0)
        return bool(strays.any() or (aside > _TONE_TOLERANCE).any())
    count, pieces = cv2.connectedComponents((is_third | is_rare).astype(np.uint8))
    is_apart = np.bincount(pieces[is_rare], minlength=count) == 0
    return bool((np.bincount(pieces[is_third], minlength=count)[is_apart] >= _SPECK_PIXELS).any())


def _likely_tone(light: np.ndarray, pixels: np.ndarray) -> Tone:
    edge_share = np.concatenate([light[0], light[-1], light[:, 0], light[:, -1]]).mean()
    if edge_share >= _LIGHT_PAPER_EDGE_SHARE:
        return "dark"
    if edge_share <= 1 - _LIGHT_PAPER_EDGE_SHARE:
        return "light"
    if (pixels[..., 3] == pixels[0, 0, 3]).all():
        light_is_coloured, dark_is_coloured = (
            np.ptp(pixels[part, :3].mean(axis=0)) > _GREY_SPREAD for part in (light, ~light)
        )
        if light_is_coloured != dark_is_coloured:  # Nobody paints white on red paper.
            return "light" if light_is_coloured else "dark"
    if edge_share <= _LIGHT_OBJECT_EDGE_SHARE:
        return "light"
    raise ValueError(
        "its light and dark parts both run along much of its edge, so either could be the "
        "object. Say which is marked: 'light' or 'dark'."
    )


def _scaled(mask: np.ndarray, width: int, height: int) -> np.ndarray:
    own_height, own_width = mask.shape
    # Scaling rounds each side to whole pixels. A mask that is nearly the size was cropped instead.
    keeps_shape = abs(own_width * height - own_height * width) <= max(width, height, *mask.shape)
    is_cropped = 0 < max(abs(own_width - width), abs(own_height - height)) <= 2
    if is_cropped or not keeps_shape:
        turned = (own_height, own_width) == (width, height)
        advice = (
            "One is turned on its side, perhaps by a camera's EXIF orientation."
            if turned
            else "Paint the mask over the whole image."
        )
        raise ValueError(
            f"it is {own_width}x{own_height}, and its image is {width}x{height}. {advice}"
        )
    return resize_mask(mask, width, height)
