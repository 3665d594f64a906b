import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwrappers import codec


@pytest.fixture(scope="module")
def tables(golden):
    return dict(np.load(golden / "action_codec.npz"))


@pytest.mark.parametrize(
    ("action", "indices"),
    [
        ({}, (0, 60)),
        ({"hotbar.2": 1, "back": 1, "use": 1, "jump": 1}, (2 * 864 + 2 * 288 + 16 + 2, 60)),
        ({"forward": 1, "back": 1, "left": 1, "right": 1}, (0, 60)),
        ({"sprint": 1, "sneak": 1}, (64, 60)),
        ({"hotbar.3": 1, "hotbar.7": 1}, (7 * 864, 60)),
        ({"camera": [-50, 1.5]}, (1, 7)),
        ({"camera": [0.2, -0.2]}, (0, 60)),
        ({"inventory": 1, "attack": 1, "camera": [5, 5]}, (8640, 60)),
    ],
)
def test_hand_worked_encodings(action, indices):
    assert codec.encode_action(action) == indices


@given(st.integers(0, 4319), st.integers(0, 120))
def test_decoding_then_encoding_changes_nothing(keys, camera):
    buttons = 2 * keys + (camera != 60)
    assert codec.encode_action(codec.decode_action(buttons, camera)) == (buttons, camera)


@pytest.mark.parametrize("indices", [(8641, 0), (-1, 0), (0, 121), (0.5, 60)])
def test_indices_out_of_range_are_refused(indices):
    with pytest.raises(ValueError, match="8641"):
        codec.decode_action(*indices)


def test_golden_quantiser(tables):
    np.testing.assert_array_equal(codec.degrees_to_bins(tables["quant_in"]), tables["quant_out"])
    np.testing.assert_allclose(codec.bins_to_degrees(range(11)), tables["bin_degrees"], 0, 1e-9)


def test_golden_tables(tables):
    for buttons in range(8641):
        action = codec.decode_action(buttons, 0)
        assert [action[name] for name in tables["button_names"]] == [
            *tables["buttons_table"][buttons]
        ]
        assert action["camera"].any() != tables["camera_off"][buttons]
    for camera, bins in enumerate(tables["camera_table"]):
        degrees = codec.decode_action(1, camera)["camera"]
        np.testing.assert_array_equal(degrees, tables["bin_degrees"][bins].astype(np.float32))


def test_golden_encodings(tables):
    encoded = [
        codec.encode_action(
            {**dict(zip(tables["button_names"], keys, strict=True)), "camera": move}
        )
        for keys, move in zip(tables["enc_buttons_in"], tables["enc_camera_in"], strict=True)
    ]
    expected = np.stack([tables["enc_buttons_out"], tables["enc_camera_out"]], axis=1)
    np.testing.assert_array_equal(encoded, expected)


def test_golden_decodings(tables):
    actions = [*map(codec.decode_action, tables["dec_buttons_in"], tables["dec_camera_in"])]
    keys = [[action[name] for name in tables["button_names"]] for action in actions]
    np.testing.assert_array_equal(keys, tables["dec_buttons_out"])
    # The action space is float32, so the degrees are the golden ones rounded to it.
    moves = [action["camera"] for action in actions]
    np.testing.assert_array_equal(moves, tables["dec_camera_out"].astype(np.float32))
