"""What reaches the window, as told by the program in it."""

import numpy as np
import pytest

from envwrappers import BUTTONS
from tests.envwrappers.desktop.harness import wait_for


def test_every_button_arrives_as_minecrafts_key(start_game):
    expected = {
        **{"forward": "w", "back": "s", "left": "a", "right": "d", "jump": "space"},
        **{"sneak": "Shift_L", "sprint": "Control_L", "drop": "q", "inventory": "e"},
        **{"swapHands": "f", "ESC": "Escape", "attack": 1, "pickItem": 2, "use": 3},
        **{f"hotbar.{slot}": str(slot) for slot in range(1, 10)},
    }
    game = start_game()
    with game.make_env() as env:
        env.reset()
        for button in BUTTONS:
            env.step({button: 1})
    wait_for(lambda: len(game.released()) >= len(BUTTONS))
    assert game.pressed() == game.released() == [expected[button] for button in BUTTONS]


def test_keys_can_be_moved_shared_and_dropped(start_game):
    game = start_game()
    keys = {"ESC": None, "inventory": "Tab", "attack": "x", "use": "x"}
    with game.make_env(keys=keys) as env:
        env.reset()
        for action in ({"ESC": 1}, {"inventory": 1}, {"attack": 1, "use": 1}, {"forward": 1}):
            env.step(action)
        assert env.unwrapped.mapping.bindings["ESC"].fidelity == "dropped"
    wait_for(lambda: "w" in game.released())
    assert game.pressed() == ["Tab", "x", "w"]


def test_a_button_held_over_several_steps_is_pressed_once(start_game):
    game = start_game()
    with game.make_env(attack_grace_s=600) as env:
        env.reset()
        for _ in range(5):
            env.step({"attack": 1})
        assert not game.released()
        env.step({})
        wait_for(game.released)
    assert game.pressed() == [1]


def test_the_picture_is_the_windows_own_in_rgb_and_current(start_game):
    game = start_game()
    with game.make_env(window=game.id, resolution=(200, 100), keys={"use": "g"}) as env:
        obs, info = env.reset()
        assert (obs["pov"][:, :100] == (255, 0, 0)).all()
        assert (obs["pov"][:, 100:] == (0, 0, 255)).all()
        assert "pose" not in info
        env.step({"use": 1})
        wait_for(game.pressed)
        assert (env.step({})[0]["pov"] == (0, 255, 0)).all()


def test_small_moves_add_up_and_large_ones_are_split(start_game):
    game = start_game(mouse="look")
    with game.make_env(degrees_per_pixel=1.0) as env:
        env.reset()
        wait_for(lambda: game.notes("looking"))
        for _ in range(100):
            env.step({"camera": [-0.07, 0.3]})
        wait_for(lambda: game.moved() == (30, -7))
        env.step({"camera": [90, -180]})  # The window's edges are 100 and 50 pixels away.
        wait_for(lambda: game.moved() == (30 - 180, -7 + 90))


@pytest.mark.parametrize(("mouse", "raw_mouse"), [("look", False), ("raw", True)])
def test_random_turns_lose_nothing(start_game, mouse, raw_mouse):
    pixels = np.random.default_rng(0).integers(-400, 400, (12, 2))
    game = start_game(mouse=mouse)
    with game.make_env(raw_mouse=raw_mouse) as env:
        env.reset()
        wait_for(lambda: raw_mouse or game.notes("looking"))
        for count, move in enumerate(pixels, 1):
            env.step({"camera": move * 0.15})
            down, right = pixels[:count].sum(axis=0)
            wait_for(lambda total=(right, down): game.moved() == total)


def test_a_cursor_stops_at_the_windows_edge_and_owes_nothing(start_game, x_server):
    game = start_game(area=(20, 30, 200, 100))
    with game.make_env(degrees_per_pixel=0.25) as env:
        env.reset()
        for _ in range(3):
            env.step({"camera": [-180, 180]})
        env.step({"camera": [1, -2]})
    pointer = x_server.screen().root.query_pointer()
    assert (pointer.root_x, pointer.root_y) == (219 - 8, 30 + 4)
