import math

import numpy as np
import pytest

from envwrappers.minetest.geometry import EYE_HEIGHT, Pose, ray_lengths, visible_mask
from envwrappers.minetest.scene import DOOR, Box, shapes_of
from envwrappers.minetest.stamp import Stamp, take_stamp
from envwrappers.minetest.teacher import Routes

NOTHING = np.zeros((0, 2, 3))
AT_THE_ORIGIN = Pose(0, -EYE_HEIGHT, 0, 0, 0)


def test_a_face_lands_on_the_pixels_worked_out_by_hand():
    # The focal length is 180 / tan(36 degrees) = 247.75 pixels, so a node at 10 spans 24.8.
    mask = visible_mask(np.array([[[0, 0, 10], [1, 2, 11]]]), NOTHING, AT_THE_ORIGIN, (640, 360))
    expected = np.zeros((360, 640), bool)
    expected[130:180, 320:345] = True
    assert np.array_equal(mask, expected)


@pytest.mark.parametrize("seed", range(20))
def test_masks_agree_with_a_ray_through_every_pixel(seed):
    rng = np.random.default_rng(seed)
    cells = rng.permutation(np.argwhere(np.ones((4, 3, 4))))[:24] * 2.0 - (4, 3, 4)
    # Some fill their cells, so that faces touch; some reach behind the camera.
    shapes = np.stack([cells, cells + rng.choice([0.5, 1.3, 2.0], cells.shape)], axis=1)
    pose = Pose(*rng.uniform(-3, 3, 3), rng.uniform(-80, 80), rng.uniform(-180, 180))
    shapes = shapes[~((shapes[:, 0] <= pose.eye) & (pose.eye <= shapes[:, 1])).all(axis=1)]
    focal = 9 / math.tan(math.radians(36))
    expected = np.zeros((18, 32), bool)
    for row, column in np.ndindex(expected.shape):
        ray = np.array([column - 15.5, row - 8.5, focal]) @ pose.axes()
        lengths = ray_lengths(shapes, pose.eye, ray)
        expected[row, column] = np.isfinite(lengths.min()) and lengths.argmin() < 8
    assert np.array_equal(visible_mask(shapes[:8], shapes[8:], pose, (32, 18)), expected)


def test_a_door_turns_with_its_house_and_swings_inwards():
    door = Box(DOOR, (0, 3, -2), (0, 3, -2)).placed(10, 0, quarter_turns=1)
    assert door.shape.tolist() == [[7.5, 2.5, -0.5], [7.625, 4.5, 0.5]]
    assert door.opened().shape.tolist() == [[7.5, 2.5, 0.375], [8.5, 4.5, 0.5]]


def test_a_route_keeps_clear_of_a_wall_and_takes_its_nearer_end():
    wall = shapes_of([Box("stone", (-8, 3, 0), (2, 3, 0))])[..., ::2]
    routes, path = Routes(np.array([0, 6]), wall), [np.array([0.0, -6.0])]
    for _ in range(30):
        path.append(routes.waypoint(path[-1]))
    assert path[-1].tolist() == [0, 6]
    assert all(x >= 3.5 for x, z in path if abs(z) <= 0.5)


def stamped(brightness=255):
    fields = [77, 5 * 16 + 2, 126_500, 130_500, 131_250, 10_050, 27_000]
    digits = [
        int(digit) for field in (*fields, (1 + sum(fields)) % 8**6) for digit in f"{field:06o}"
    ]
    picture = np.full((4, 200, 3), 99, np.uint8)
    picture[0, :48] = brightness * (np.array(digits)[:, None] >> np.array([2, 1, 0]) & 1)
    picture[0, -48:] = picture[0, 47::-1]
    return picture


@pytest.mark.parametrize("brightness", [255, 70])
def test_a_stamp_is_read_from_either_corner_and_painted_out(brightness):
    picture = stamped(brightness)
    picture[0, :20] = 200
    assert take_stamp(picture) == Stamp(77, 5, 2, Pose(-1.5, 2.5, 3.25, 10.5, -90.0))
    assert (picture == 99).all()


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_picture_has_no_stamp(level):
    assert take_stamp(np.full((4, 200, 3), level, np.uint8)) is None
