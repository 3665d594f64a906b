import importlib.util
import math

import gymnasium as gym
import pytest

from envwrappers import EngineCrashed, EngineUnavailable
from envwrappers.desktop import DesktopEnv
from tests.envwrappers.desktop.harness import wait_for


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"window": None}, "which window"),
        ({"window": ""}, "which window"),
        ({"keys": {"fly": "f"}}, "Unknown button 'fly'"),
        ({"keys": {"jump": "spacebar"}}, "Unknown key 'spacebar'"),
        ({"keys": {"jump": 32}}, "Unknown key 32"),
        ({"keys": ["w"]}, "keys is a dict"),
        ({"degrees_per_pixel": 0}, "degrees_per_pixel"),
        ({"deadline_s": math.nan}, "deadline_s"),
        ({"attack_grace_s": math.inf}, "attack_grace_s"),
    ],
)
def test_bad_settings_are_named(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        DesktopEnv(**{"window": "Toy", "display": "never opened", **options})


def test_what_is_missing_comes_with_its_fix(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(EngineUnavailable, match="DISPLAY is not set"):
        gym.make("CrossView-Desktop-v0")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(EngineUnavailable, match=r"pip install .*mss"):
        DesktopEnv("Toy", display="never opened")


@pytest.mark.parametrize(("window", "count"), [("Toy", 0), ("Toy *", 2)])
def test_a_title_must_fit_exactly_one_window(start_game, window, count):
    game, _ = start_game(title="Toy één"), start_game(title="Toy two")
    with (
        game.make_env(window=window, deadline_s=0.2) as env,
        pytest.raises(EngineCrashed, match=f"{count} windows match.*{game.id:#x} 'Toy één'"),
    ):
        env.reset()


def test_a_closed_window_is_reported_and_found_again(start_game, x_server):
    game = start_game()
    with game.make_env() as env:
        env.reset()
        game.quit()
        wait_for(lambda: not x_server.screen().root.query_tree().children)
        with pytest.raises(EngineCrashed, match="during step: the window was closed"):
            env.step({})
        game = start_game()
        env.reset()
        env.step({"jump": 1})
        wait_for(game.pressed)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda window: window.unmap(), "hidden"),
        (lambda window: window.configure(x=-5), "off the screen"),
    ],
)
def test_a_window_that_cannot_be_seen_gives_no_frame(start_game, x_server, change, complaint):
    game = start_game()
    with game.make_env() as env:
        env.reset()
        change(x_server.create_resource_object("window", game.id))
        x_server.sync()
        with pytest.raises(EngineCrashed, match=complaint):
            env.step({})


@pytest.mark.parametrize(("fate", "complaint"), [("suspend", "no answer"), ("kill", "closed")])
def test_a_frozen_or_dead_display_is_reported(display, start_game, fate, complaint):
    with start_game().make_env(deadline_s=3) as env:
        env.reset()
        [server] = [each for each in display.workspace.processes() if each.name() == "Xvfb"]
        getattr(server, fate)()
        with pytest.raises(EngineCrashed, match=complaint):
            env.step({})
