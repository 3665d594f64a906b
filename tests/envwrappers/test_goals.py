import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from envwrappers import Goal, Interaction

VIEW = np.arange(4 * 6 * 3, dtype=np.uint8).reshape(4, 6, 3)
MASK = np.zeros((4, 6), np.uint8)
MASK[1:3, 2:4] = 1


def test_interactions_are_numbered_as_published():
    names = ["NONE", "HUNT", "MINE", "USE", "CRAFT", "SWITCH", "APPROACH"]
    assert [Interaction(number).name for number in range(7)] == names


@pytest.mark.parametrize(
    "mask",
    [
        MASK,
        MASK.astype(bool),
        MASK * 255,
        MASK.astype(np.float32),
        MASK.tolist(),
        MASK[..., None],
        np.dstack([MASK * 255] * 3),
        Image.fromarray(MASK * 255),
    ],
)
def test_every_form_of_a_mask_means_the_same(mask):
    goal = Goal(VIEW, mask, Interaction.USE)
    assert goal.mask.dtype == np.uint8
    np.testing.assert_array_equal(goal.mask, MASK)


def test_a_goal_keeps_its_own_copy():
    view, mask = VIEW.copy(), MASK.copy()
    goal = Goal(view, mask, "use")
    view[:], mask[:] = 0, 0
    np.testing.assert_array_equal(goal.view, VIEW)
    np.testing.assert_array_equal(goal.mask, MASK)


def test_alpha_is_dropped():
    np.testing.assert_array_equal(Goal(np.dstack([VIEW, MASK]), MASK, 3).view, VIEW)


@pytest.mark.parametrize(
    ("view", "mask", "interaction", "cause"),
    [
        (VIEW, 0 * MASK, Interaction.HUNT, "mask is empty"),
        (VIEW, MASK.T, Interaction.HUNT, r"does not fit.*\(6, 4\).*\(4, 6\)"),
        (VIEW, MASK * 0.5, Interaction.HUNT, "Threshold"),
        (VIEW, MASK * np.nan, Interaction.HUNT, "Threshold"),
        (VIEW, None, Interaction.HUNT, "A mask is"),
        (VIEW / 255, MASK, Interaction.HUNT, "uint8 RGB"),
        (VIEW.transpose(2, 0, 1), MASK, Interaction.HUNT, "uint8 RGB"),
        (VIEW, MASK, 7, "Unknown interaction"),
        (VIEW, MASK, "eat", "Unknown interaction"),
    ],
)
def test_bad_goals_name_their_cause(view, mask, interaction, cause):
    with pytest.raises(ValueError, match=cause):
        Goal(view, mask, interaction)


@given(st.integers(1, 900), st.integers(1, 500), st.floats(0, 0.999), st.floats(0, 0.999))
def test_a_one_pixel_mask_survives_resizing_in_its_place(width, height, x, y):
    mask = np.zeros((height, width), bool)
    column, row = int(x * width), int(y * height)
    mask[row, column] = True
    small = Goal(np.zeros((height, width, 3), np.uint8), mask, "mine").resized(64, 36)
    rows, columns = np.nonzero(small.mask)
    assert small.view.shape == (36, 64, 3)
    assert abs((columns.mean() + 0.5) / 64 - (column + 0.5) / width) <= 1 / 64 + 1 / width
    assert abs((rows.mean() + 0.5) / 36 - (row + 0.5) / height) <= 1 / 36 + 1 / height
