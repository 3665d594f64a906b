"""Draws clips and their masks on one picture, to check by eye."""

from __future__ import annotations

import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from envwrappers.demos import Demo, Problem
from envwrappers.demos.problems import OnProblem
from envwrappers.runtime.files import write_atomically
from policies.relabelling.origin import Origin

_Item = TypeVar("_Item")

_MAX_ROWS = 48
_COLUMNS = 6
_TILE_WIDTH, _TILE_HEIGHT = 256, 144
_CAPTION_HEIGHT = 20
_MASK_COLOUR = (255, 0, 255)


def write_contact_sheet(file: Path, clips: Sequence[Demo], on_problem: OnProblem) -> None:
    """Give each of an even sample of the clips a row, which runs from its start to its event."""
    shown = _spread(clips, _MAX_ROWS)
    row_height = _CAPTION_HEIGHT + _TILE_HEIGHT
    sheet = Image.new("RGB", (_COLUMNS * _TILE_WIDTH, len(shown) * row_height))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default()
    for row, clip in enumerate(shown):
        origin, top = Origin.of(clip), row * row_height
        caption = f"{clip.name}: {origin.interaction} {origin.object or ''}"
        draw.text((4, top + 2), " ".join(caption.split()), "white", font)
        try:
            tiles = [
                _tile(frame, note.info["target_mask"])
                for frame, note in zip(clip.frames(), clip.annotations(), strict=False)
                if "target_mask" in note.info
            ]
        except ValueError as error:
            on_problem(Problem(clip.annotations_file, None, "bad_side_file", str(error)))
            continue
        for left, tile in zip(itertools.count(0, _TILE_WIDTH), _spread(tiles, _COLUMNS)):
            sheet.paste(Image.fromarray(tile), (left, top + _CAPTION_HEIGHT))
    encoded = io.BytesIO()
    sheet.save(encoded, "JPEG", quality=90, subsampling=0)
    write_atomically(file, encoded.getvalue())


def _spread(items: Sequence[_Item], most: int) -> list[_Item]:
    """Return evenly spaced items, with the first and the last.

    >>> _spread(range(9), 3), _spread(range(2), 3)
    ([0, 4, 8], [0, 1])
    """
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _tile(frame: np.ndarray, mask: np.ndarray) -> np.ndarray:
    size = (_TILE_WIDTH, _TILE_HEIGHT)
    tile = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
    marked = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.3
    tile[marked] = 0.6 * tile[marked] + 0.4 * np.array(_MASK_COLOUR)
    outlines, _ = cv2.findContours(marked.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return cv2.drawContours(tile, outlines, -1, _MASK_COLOUR)
