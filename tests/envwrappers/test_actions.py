import numpy as np
import pytest

from envwrappers import BUTTONS, noop_action
from envwrappers.actions import complete_action, make_action_space


def test_the_space_is_minerls():
    space = make_action_space()
    assert len(BUTTONS) == 23
    assert set(space) == {*BUTTONS, "camera"}
    assert space.contains(noop_action())


def test_noop_actions_share_nothing():
    noop_action()["camera"][0] = 5
    assert not noop_action()["camera"].any()


@pytest.mark.parametrize("pressed", [1, True, 1.0, np.int64(1), np.bool_(True), np.array(1)])
def test_buttons_become_plain_ints(pressed):
    value = complete_action({"jump": pressed})["jump"]
    assert (value, type(value)) == (1, int)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"foward": 1}, "foward"),
        ({3: 1}, "Unknown"),
        ({"jump": 2}, "jump"),
        ({"jump": float("nan")}, "jump"),
        ({"jump": "1"}, "jump"),
        ({"jump": [1, 0]}, "jump"),
        ({"jump": None}, "jump"),
        ({"camera": [0, float("nan")]}, "camera"),
        ({"camera": [0, float("inf")]}, "camera"),
        ({"camera": [[0, 1]]}, "camera"),
        ({"camera": 3}, "camera"),
        ({"camera": "up"}, "camera"),
        ([289, 60], "VPTActions"),
    ],
)
def test_bad_actions_name_their_cause(action, cause):
    with pytest.raises(ValueError, match=cause):
        complete_action(action)
