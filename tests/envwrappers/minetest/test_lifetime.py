"""Starting, failing and stopping."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

from envwrappers import EngineCrashed, EngineUnavailable
from envwrappers.minetest import MinetestEnv
from tests.envwrappers.minetest.playing import make, step_until
from tests.forks import in_a_fork
from tests.processes import is_alive, wait_until_gone

OWNER = """
import gymnasium as gym, envwrappers
env = gym.make("CrossView-Minetest-v0", viewpoint="first", step_limit=10**6)
env.reset()
print(env.unwrapped.engine_pid, flush=True)
while True:
    env.step({})
"""


def script(folder, body):
    file = folder / "a game"
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"task": "hunt_fence"}, "no task 'hunt_fence'; choose from mine_emerald"),
        ({"viewpoint": "hidden"}, "no viewpoint 'hidden'"),
        ({"deadline_s": 0}, "deadline_s"),
    ],
)
def test_bad_settings_are_named(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        MinetestEnv(**options)


def test_what_is_missing_comes_with_its_fix(tmp_path, monkeypatch):
    assert all(finding.met for finding in MinetestEnv.diagnose())
    with pytest.raises(EngineUnavailable, match="apt install minetest"):
        MinetestEnv(binary=tmp_path / "absent")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EngineUnavailable, match="Xvfb: not found"):
        gym.make("CrossView-Minetest-v0")


def test_a_game_that_exits_at_once_is_reported_with_its_log(tmp_path):
    env = MinetestEnv(binary=script(tmp_path, "echo no graphics; exit 3"))
    with pytest.raises(EngineCrashed, match=r"(?s)start: Minetest exited with status 3.*no graph"):
        env.reset()
    assert env.engine_pid is None


def test_a_game_that_never_answers_passes_its_deadline(tmp_path):
    before = set(psutil.Process().children())
    env = MinetestEnv(binary=script(tmp_path, "exec sleep 600"), deadline_s=1)
    with pytest.raises(EngineCrashed, match="during start"):
        env.reset()
    assert set(psutil.Process().children()) <= before


def test_the_game_stays_on_loopback_comes_back_after_dying_and_leaves_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    before = set(psutil.Process().children())
    with make("interact_chest", viewpoint="first") as env:
        opening = env.reset(seed=0)[1]
        game = psutil.Process(env.unwrapped.engine_pid)
        port = int(game.cmdline()[-1])
        ours = set(psutil.Process().children()) - before
        sockets = [each for process in ours for each in process.net_connections("inet")]
        assert [each.laddr.ip for each in sockets if each.laddr.port == port] == ["127.0.0.1"]
        assert not [each for each in sockets if each.status != psutil.CONN_NONE]  # No TCP.

        def in_the_child():
            with pytest.raises(gym.error.ResetNeeded, match="forked"):
                env.step({})
            env.close()

        assert in_a_fork(in_the_child) == 0
        assert env.step({})[4]["pose"] == opening["pose"]

        game.kill()
        with pytest.raises(EngineCrashed, match="during step"):
            step_until(env, {}, lambda _: False)
        assert not any(map(is_alive, ours))
        assert env.reset(seed=0)[1]["pose"] == opening["pose"]
        folder = Path(psutil.Process(env.unwrapped.engine_pid).cwd())
    assert set(psutil.Process().children()) <= before
    assert not folder.exists()
    assert not list(tmp_path.iterdir())


def test_a_frozen_game_gives_an_error_and_not_its_last_frame_again():
    with make("interact_chest", viewpoint="first") as env:
        env.reset(seed=0)
        game = psutil.Process(env.unwrapped.engine_pid)
        env.unwrapped._game._deadline_s = 0.5  # Too short to have started in.
        game.suspend()
        with pytest.raises(EngineCrashed, match="drew no new frame"):
            step_until(env, {}, lambda _: env.unwrapped.steps > 2)
        assert not is_alive(game)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_owner(ending):
    command = [sys.executable, "-c", OWNER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as owner:
        try:
            folder = Path(psutil.Process(int(owner.stdout.readline())).cwd())
            descendants = psutil.Process(owner.pid).children(recursive=True)
            assert {"Xvfb", "minetest"} <= {process.name() for process in descendants}
            os.kill(owner.pid, ending)
            wait_until_gone(descendants)
            assert not folder.exists()
        finally:
            owner.kill()
