"""Images and masks in the forms that paint programs and cameras save."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from envwrappers import Interaction, read_goal, read_image, read_mask

WIDTH, HEIGHT = 96, 64
SHAPE = cv2.ellipse(np.zeros((HEIGHT, WIDTH), np.uint8), (30, 24), (20, 12), 30, 0, 360, 1, -1)
PHOTO = cv2.resize(
    np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8), (WIDTH, HEIGHT)
)
BLACK, WHITE, RED, CLEAR = (0, 0, 0), (255, 255, 255), (237, 28, 36), (0, 0, 0, 0)
EXIF_ORIENTATION = 0x0112
MARGIN = np.pad(np.full((60, 92), 255), 2)
SLIP = cv2.circle(np.full(SHAPE.shape, 255, np.uint8), (70, 45), 6, 0, -1)
STROKES = np.select([np.arange(WIDTH) < 25, np.arange(WIDTH) < 35], [77, 168], 130)


def painted(paint=WHITE, paper=BLACK, shape=SHAPE):
    return Image.fromarray(np.where(shape[..., None], paint, paper).astype(np.uint8))


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return io.BytesIO(file.getvalue())


def sideways(image):
    """As a phone stores it: turned, with a tag that turns it back."""
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def indexed():
    image = Image.fromarray(SHAPE)
    image.putpalette([*WHITE, *RED])
    return image


def with_alpha(image, alpha):
    return Image.fromarray(np.dstack([image, alpha]).astype(np.uint8))


EXACT = {
    "white on black": saved(painted()),
    "black on white": saved(painted(BLACK, WHITE)),
    "red on white, BMP": saved(painted(RED, WHITE), "BMP"),
    "one bit": saved(painted().convert("1")),
    "labels 0 and 1": saved(Image.fromarray(SHAPE)),
    "16 bits": saved(Image.fromarray(SHAPE * np.uint16(65535))),
    "16-bit labels": saved(Image.fromarray(SHAPE.astype(np.uint16))),
    "floats": saved(Image.fromarray(SHAPE.astype(np.float32)), "TIFF"),
    "CMYK": saved(painted().convert("CMYK"), "TIFF"),
    "palette": saved(indexed()),
    "transparent GIF": saved(indexed(), "GIF", transparency=0),
    "TGA with unused alpha": saved(painted().convert("RGBA"), "TGA"),
    "black on a clear layer": saved(painted((*BLACK, 255), CLEAR)),
    "grey and alpha": saved(painted((*BLACK, 255), CLEAR).convert("LA")),
    "translucent paint": saved(painted((*RED, 90), CLEAR)),
    "cut out": saved(with_alpha(PHOTO, 255 * SHAPE)),
    "erased": saved(with_alpha(PHOTO, 255 * (1 - SHAPE))),
    "clear margin": saved(with_alpha(painted(), MARGIN)),
    "red page, clear margin": saved(with_alpha(painted(RED, WHITE), MARGIN)),
    "labels, slip of the eraser": saved(with_alpha(painted((1, 1, 1)), SLIP)),
    "strokes that pile up": saved(with_alpha(painted(RED), SHAPE * STROKES)),
    "turned": sideways(painted()),
    "twice the size": saved(painted().resize((192, 128), Image.Resampling.NEAREST)),
}
SOFT = {
    "JPEG": saved(painted(), "JPEG", quality=40),
    "red JPEG": saved(painted(RED, WHITE), "JPEG", quality=60),
    "WebP": saved(painted(RED, BLACK), "WEBP"),
    "soft brush": saved(painted().filter(ImageFilter.GaussianBlur(2))),
    "soft layer": saved(painted((*RED, 255), CLEAR).filter(ImageFilter.GaussianBlur(2))),
    "half the size": saved(painted().resize((48, 32), Image.Resampling.LANCZOS)),
}


@pytest.mark.parametrize("form", EXACT)
def test_a_lossless_mask_is_read_exactly(form):
    np.testing.assert_array_equal(read_mask(EXACT[form], size=(WIDTH, HEIGHT)), SHAPE)


@pytest.mark.parametrize("form", SOFT)
def test_a_soft_mask_differs_only_within_a_pixel_of_its_edge(form):
    edge = cv2.morphologyEx(SHAPE, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    assert not ((read_mask(SOFT[form], size=(WIDTH, HEIGHT)) != SHAPE) > edge).any()


COLOURS = st.tuples(*[st.integers(0, 255)] * 3)


@settings(max_examples=30)
@given(st.lists(COLOURS, min_size=2, max_size=2, unique=True), st.integers(1, 9), st.integers(1, 9))
def test_any_paint_on_any_paper_marks_a_shape_of_any_size(colours, rows, columns):
    shape = np.zeros((11, 11), np.uint8)
    shape[1 : 1 + rows, 1 : 1 + columns] = 1
    np.testing.assert_array_equal(read_mask(saved(painted(*colours, shape))), shape)


@pytest.mark.parametrize("colours", [(WHITE, BLACK), (RED, WHITE), (RED, BLACK)])
def test_a_sea_that_fills_half_the_frame_is_the_object(colours):
    sea = np.indices(SHAPE.shape)[0] >= HEIGHT // 2
    np.testing.assert_array_equal(read_mask(saved(painted(*colours, sea))), sea)


def test_the_marked_tone_is_asked_for_where_it_could_be_either():
    wall = np.indices(SHAPE.shape)[1] < 80
    file = saved(painted(shape=wall))
    with pytest.raises(ValueError, match="either could be the object"):
        read_mask(file)
    np.testing.assert_array_equal(read_mask(file, "light"), wall)
    np.testing.assert_array_equal(read_mask(file, "dark"), ~wall)


def two_objects(first, second):
    pixels = np.array(painted(first))
    pixels[40:55, 60:80] = second
    return Image.fromarray(pixels)


def thin_second_object(first, second, columns=np.s_[70:73]):
    pixels = np.array(painted(first))
    pixels[5:60, columns] = second
    return Image.fromarray(pixels)


def framed(image, colour, margins=((9, 7), (14, 10))):
    return Image.fromarray(np.pad(image, (*margins, (0, 0)), constant_values=colour))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (saved(thin_second_object((128, 0, 0), (0, 128, 0))), "more than two colours"),
        (saved(thin_second_object(2, 1, 70)), "more than two colours"),
        (saved(thin_second_object(2, 1, 30)), "more than two colours"),
        (saved(thin_second_object(WHITE, RED), "JPEG", quality=90), "more than two colours"),
        (saved(framed(painted(), 255)), "within a margin"),
        (saved(framed(painted(), 255), "JPEG"), "within a margin"),
        (saved(framed(painted(), 255, ((0, 0), (12, 12)))), "within a margin"),
        (saved(framed(painted(BLACK, WHITE), 0)), "within a margin"),
        (saved(painted(BLACK)), "all one colour"),
        (saved(painted(CLEAR, CLEAR)), "wholly transparent"),
        (saved(Image.fromarray(PHOTO)), "more than two colours"),
        (saved(painted(RED, PHOTO)), "more than two colours"),
        (saved(two_objects(RED, (0, 200, 0))), "more than two colours"),
        (saved(with_alpha(painted(RED, PHOTO), MARGIN)), "more than two colours"),
        (saved(painted(shape=cv2.circle(0 * SHAPE, (40, 30), 20, 1))), "Fill it in"),
        (saved(two_objects(1, 2)), "more than two colours"),
        (saved(painted().crop((0, 0, 95, 64))), "95x64, and its image is 96x64"),
        (saved(painted().crop((0, 0, 64, 64))), "over the whole image"),
        (saved(painted().transpose(Image.Transpose.ROTATE_90)), "turned on its side"),
        (io.BytesIO(saved(painted()).getvalue()[:-120]), "truncated"),
        (io.BytesIO(b"gimp xcf v011"), "Export it as PNG"),
        (io.BytesIO(), "Export it as PNG"),
        (io.BytesIO(b"P5 9000 9000 255 "), "over the limit"),
        (io.BytesIO(b"P5 90000 90000 255 "), "over the limit"),
    ],
)
def test_what_is_no_mask_of_the_image_is_refused_with_its_cause(file, cause):
    with pytest.raises(ValueError, match=f"the mask: .*{cause}"):
        read_mask(file, size=(WIDTH, HEIGHT))


def test_a_goal_is_read_from_a_phones_photo_and_a_mask_painted_upright(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my café.JPG").write_bytes(sideways(Image.fromarray(PHOTO)).getvalue())
    painted().save(tmp_path / "mask.png")
    goal = read_goal("~/my café.JPG", tmp_path / "mask.png", "mine")
    np.testing.assert_array_equal(goal.view, PHOTO)
    np.testing.assert_array_equal(goal.mask, SHAPE)
    assert goal.interaction is Interaction.MINE
    with pytest.raises(ValueError, match=r"the mask .*absent\.png: No such file"):
        read_goal("~/my café.JPG", tmp_path / "absent.png", "mine")


def test_a_wall_with_a_window_is_read_once_its_tone_is_given():
    wall = framed(painted(), 255)
    np.testing.assert_array_equal(read_mask(saved(wall), "dark"), np.asarray(wall)[..., 0] == 0)


@pytest.mark.parametrize(("art", "paper"), [(BLACK, WHITE), (RED, WHITE), (WHITE, BLACK)])
def test_art_on_a_clear_layer_shows(art, paper):
    seen = read_image(saved(painted((*art, 255), CLEAR)))
    np.testing.assert_array_equal(seen, painted(art, paper))


@pytest.mark.parametrize("alpha", [0 * SHAPE, 255 * SHAPE])
def test_a_picture_under_its_transparency_is_kept(alpha):
    np.testing.assert_array_equal(read_image(saved(with_alpha(PHOTO, alpha))), PHOTO)


def test_sixteen_bit_grey_is_scaled_and_not_cut_off():
    file = saved(Image.fromarray(np.array([[0, 100 * 257, 65535]], np.uint16)))
    assert read_image(file).tolist() == [[[0] * 3, [100] * 3, [255] * 3]]
