"""Opens image files as they look in a viewer."""

from __future__ import annotations

import struct
import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 51_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "TGA", "PPM")

#: A path, or an open binary file such as an upload.
ImageSource = str | Path | BinaryIO

_LIGHTEST_ART_ON_WHITE = 192
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, struct.error)


def read_image(source: ImageSource, role: str = "image") -> np.ndarray:
    """Return an image as upright uint8 RGB, or raise ``ValueError``.

    Art on a clear layer is laid on white, or on black if it is light. A picture that lies hidden
    under its transparency, as that of a cut-out does, is shown whole.

    Args:
        role: what an error calls the file.
    """
    pixels, _ = read_rgba(source, role)
    colours = pixels[..., :3]
    if colours.dtype != np.uint8:
        colours = (np.clip(colours, 0, 1) * 255).round()
    elif _is_on_a_clear_layer(pixels):
        paper = 0 if colours[pixels[..., 3] > 0].mean() > _LIGHTEST_ART_ON_WHITE else 255
        opacity = pixels[..., 3:] / np.float32(255)
        colours = (opacity * colours + (1 - opacity) * paper).round()
    return np.array(colours, np.uint8)


def _is_on_a_clear_layer(pixels: np.ndarray) -> bool:
    hidden = pixels[pixels[..., 3] == 0]
    # Some programs save a picture with an alpha of zero all over, and mean nothing by it.
    return 0 < hidden.size < pixels.size and bool((hidden == hidden[0]).all())


def read_rgba(source: ImageSource, role: str) -> tuple[np.ndarray, bool]:
    """Return upright RGBA pixels, and whether the format may have changed their values.

    The pixels are uint8. Grey of more than 8 bits is float32 from 0 to 1, so that no level is lost.
    """
    cannot = f"Cannot read {name_of(source, role)}"
    too_large = f"it is over the limit of {MAX_PIXELS:,} pixels"
    file = Path(source).expanduser() if isinstance(source, str | Path) else source
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(file, formats=FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(too_large)
            return _rgba(ImageOps.exif_transpose(image)), image.format in ("JPEG", "MPO", "WEBP")
    except Image.DecompressionBombError:
        raise ValueError(f"{cannot}: {too_large}.") from None
    except UnidentifiedImageError:
        formats = ", ".join(FORMATS)
        raise ValueError(f"{cannot}: it is not one of {formats}. Export it as PNG.") from None
    except _DECODING_ERRORS as error:
        raise ValueError(f"{cannot}: {getattr(error, 'strerror', None) or error}.") from error


def name_of(source: ImageSource, role: str) -> str:
    return f"the {role} {source}" if isinstance(source, str | Path) else f"the {role}"


def _rgba(image: Image.Image) -> np.ndarray:
    if image.mode != "F" and not image.mode.startswith("I"):
        return np.asarray(image.convert("RGBA"))
    # Pillow's conversion would cut these off at 255.
    grey = np.asarray(image, np.float32)
    if not np.isfinite(grey).all():
        raise ValueError("some of its values are not numbers")
    if image.mode == "F":
        white = 1 if grey.max() <= 1 else 255
    else:
        white = 255 if image.mode == "I" and grey.max() <= 255 else 65535
    grey = grey / np.float32(white)
    return np.dstack([grey, grey, grey, np.ones_like(grey)])
