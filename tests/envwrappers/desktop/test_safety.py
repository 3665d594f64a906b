"""No key stays down, and no input goes astray."""

import os
import signal
import subprocess
import sys
import time

import gymnasium as gym
import psutil
import pytest
from Xlib import X, error
from Xlib.display import Display

from envwrappers import EngineCrashed
from tests.envwrappers.desktop.harness import ToyGame, private_display, wait_for
from tests.forks import in_a_fork
from tests.processes import wait_until_gone

OWNER = """
import ctypes, os, sys, time
import gymnasium as gym, envwrappers
env = gym.make("CrossView-Desktop-v0", window="Toy*", attack_grace_s=600, deadline_s=60)
env.reset()
env.step({"attack": 1, "forward": 1})
print("holding", flush=True)
exec(sys.stdin.readline())
"""


@pytest.fixture
def owner(display, start_game):
    """Another Python that holds attack down for ten minutes, and waits for a line to run."""
    game = start_game()
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=display.environment,
        text=True,
    ) as process:
        assert process.stdout.readline() == "holding\n"
        yield process, game
        process.kill()


def test_keys_lapse_while_the_policy_stalls(start_game, anything_held):
    game = start_game()
    with game.make_env() as env:
        env.reset()
        env.step({"forward": 1, "attack": 1})
        stall_began = time.monotonic()
        wait_for(lambda: len(game.released()) == 2)
        stall_s = time.monotonic() - stall_began
        assert not anything_held()
        (_, pressed_ms), (_, released_ms) = (
            next(note for note in game.notes(kind) if note[0] == "w") for kind in ("down", "up")
        )
        assert released_ms - pressed_ms >= 50
        *_, info = env.step({"forward": 1})
        assert info["step_seconds"] >= stall_s + 0.05
        wait_for(lambda: game.pressed().count("w") == 2)


def test_steps_never_come_faster_than_twenty_a_second(start_game):
    with start_game().make_env() as env:
        began = time.monotonic()
        env.reset()
        seconds = sum(env.step({})[4]["step_seconds"] for _ in range(10))
        assert 0.5 <= seconds <= time.monotonic() - began


def test_close_and_reset_release_everything(start_game, anything_held):
    env = start_game().make_env(attack_grace_s=600)
    for ending in (env.reset, env.close):
        env.reset()
        env.step({"attack": 1})
        assert anything_held()
        ending()
        assert not anything_held()


@pytest.mark.parametrize("ending", ["pass", "1 / 0", "os._exit(1)", signal.SIGINT, signal.SIGKILL])
def test_nothing_stays_down_however_the_owner_ends(owner, anything_held, ending):
    process, _ = owner
    [operator] = psutil.Process(process.pid).children()
    assert anything_held()
    if isinstance(ending, str):
        print(ending, file=process.stdin, flush=True)
    else:
        process.send_signal(ending)
    wait_for(lambda: not anything_held())
    wait_until_gone([operator])


def test_keys_lapse_even_when_the_owner_cannot_run(owner):
    process, game = owner
    script = "env.step({'back': 1}); os.kill(os.getpid(), %d)"
    print(script % signal.SIGSTOP, file=process.stdin, flush=True)
    wait_for(lambda: "s" in game.released())


def _take_focus(x_server, window):
    window.set_input_focus(X.RevertToParent, X.CurrentTime)


def _take_pointer(x_server, window):
    window.warp_pointer(5, 5)


def _cover(x_server, window):
    window.configure(x=0, y=0, width=300, height=200, stack_mode=X.Above)


@pytest.mark.parametrize("refocus", [False, True])
@pytest.mark.parametrize("intrude", [_take_focus, _take_pointer, _cover])
def test_another_window_never_gets_input(start_game, x_server, anything_held, intrude, refocus):
    game, other = start_game(), start_game(title="Other", area=(300, 0, 200, 200))
    with game.make_env(refocus=refocus, attack_grace_s=600) as env:
        env.reset()
        env.step({"attack": 1})
        intrude(x_server, x_server.create_resource_object("window", other.id))
        x_server.sync()
        action = {"attack": 1, "jump": 1, "use": 1, "camera": [1, 1]}
        if not refocus:
            with pytest.raises(EngineCrashed, match="another window, so no input was sent"):
                env.step(action)
            assert not anything_held()
            assert "space" not in game.pressed()
            env.reset()
        env.step(action)
        wait_for(lambda: {"space", 3} <= set(game.pressed()))
    assert not other.pressed()


def test_only_the_given_display_gets_input(start_game, tmp_path, monkeypatch):
    elsewhere = start_game()
    with private_display() as given:
        game = ToyGame(given, tmp_path / "given.jsonl")
        monkeypatch.setenv("DISPLAY", elsewhere.make_env.keywords["display"])
        with game.make_env() as env:
            env.reset()
            env.step({"jump": 1})
        wait_for(game.pressed)
    assert not elsewhere.pressed()


def test_the_private_display_turns_away_clients_without_its_cookie(display, monkeypatch):
    monkeypatch.setenv("XAUTHORITY", os.devnull)
    with pytest.raises(error.DisplayConnectionError, match="Authorization required"):
        Display(display.environment["DISPLAY"])


def test_a_display_has_one_player_until_its_episode_ends(start_game):
    def in_the_child():
        with pytest.raises(gym.error.ResetNeeded, match="forked"):
            first.step({"jump": 1})
        first.close()

    game = start_game()
    with game.make_env(step_limit=1) as first, game.make_env() as second:
        assert first.reset()[1]["success"] is None
        assert in_a_fork(in_the_child) == 0
        with pytest.raises(EngineCrashed, match="in use by another environment"):
            second.reset()
        *_, truncated, info = first.step({})
        assert (truncated, info["success"], info["failure"]) == (True, None, None)
        second.reset()
        second.step({"forward": 1})
        assert len(wait_for(game.pressed)) == 1
