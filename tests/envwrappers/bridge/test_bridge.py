import functools
import os
import signal
import subprocess
import sys

import cv2
import gymnasium as gym
import numpy as np
import psutil
import pytest
from stable_baselines3.common.vec_env import SubprocVecEnv

from envwrappers import EngineCrashed, EngineUnavailable, FlatView, check_adapter
from envwrappers.bridge import EnginePackage, remember_python
from envwrappers.bridge.interpreters import settings_file
from tests.conftest import ROOT
from tests.envwrappers.bridge.toy import ToyEnv
from tests.forks import in_a_fork
from tests.processes import wait_until, wait_until_gone


def processes_of(env, info):
    return [
        psutil.Process(env.engine_pid),
        psutil.Process(info["java"]),
        psutil.Process(info["game"]),
    ]


def test_the_engine_runs_in_python_3_8_with_an_old_numpy_and_nothing_of_ours(oldest_python):
    with ToyEnv(python=oldest_python, resolution=(64, 36)) as env:
        obs, info = env.reset(seed=5)
    assert (info["python"], info["numpy"]) == ([3, 8], "1.19.5")
    expected = np.random.RandomState(5).randint(0, 256, (36, 64, 3), np.uint8)[::-1]
    np.testing.assert_array_equal(obs["pov"], expected)
    check_adapter(functools.partial(ToyEnv, python=oldest_python))


def test_every_driver_loads_in_python_3_8(oldest_python):
    drivers = sorted(ROOT.glob("envwrappers/*/driver.py"))
    code = "import runpy, sys; [runpy.run_path(file)['Driver'] for file in sys.argv[1:]]"
    subprocess.run([oldest_python, "-I", "-c", code, *drivers], check=True)
    assert len(drivers) == 5


@pytest.mark.parametrize("stage", ["start", "reset", "step"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("hang", "no answer in 3 s"),
        ("die", "exited with status 3"),
        ("raise", "broken pipe to Java"),
        ("prompt", "EOFError"),
        ("sys.exit", "SystemExit"),
    ],
)
def test_a_failure_names_its_stage_and_log_and_the_next_reset_recovers(
    stage, fault, cause, tmp_path
):
    deadline = {f"{stage}_deadline_s": 3} if fault == "hang" else {}
    with ToyEnv(fault, stage, once=tmp_path / "failed", **deadline) as env:
        with pytest.raises(EngineCrashed, match=cause) as caught:
            env.reset() and env.step({})
        assert caught.value.stage == stage and f"engine log: {stage}" in caught.value.log
        env.reset()
        assert env.step({"camera": [0, 4]})[-1]["pose"]["yaw"] == 4


@pytest.mark.parametrize(
    ("fault", "error"), [("setting", ValueError), ("import", EngineUnavailable)]
)
def test_bad_settings_and_broken_installs_are_not_crashes(fault, error):
    with ToyEnv(fault, "start") as env, pytest.raises(error):
        env.reset()


@pytest.mark.parametrize("ending", ["close", "crash"])
def test_no_descendant_survives(ending):
    with ToyEnv("die", "step") as env:
        processes = processes_of(env, env.reset()[1])
        if ending == "crash":
            with pytest.raises(EngineCrashed):
                env.step({})
        else:
            env.close()
        wait_until_gone(processes)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_descendant_survives_a_program_stopped_in_mid_step(sent, tmp_path):
    program = (
        "import sys; from tests.envwrappers.bridge.toy import ToyEnv\n"
        "env = ToyEnv('hang', 'step', sys.argv[1]); print(env.reset()[1]['java'], flush=True)\n"
        "env.step({})"
    )
    command = [sys.executable, "-c", program, tmp_path / "hanging"]
    with psutil.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True) as owner:
        java = psutil.Process(int(owner.stdout.readline()))
        wait_until((tmp_path / "hanging").exists, "the step hangs")
        descendants = [java, *owner.children(recursive=True)]
        os.killpg(owner.pid, sent)
    wait_until_gone(descendants)


def test_restart_every():
    with ToyEnv(restart_every=2) as env:
        pids = [env.reset() and env.engine_pid for _ in range(5)]
    assert [pids.index(pid) for pid in pids] == [0, 0, 2, 2, 4]


def flat_toy():
    return FlatView(ToyEnv())


def test_it_works_inside_daemon_workers():
    envs = gym.vector.AsyncVectorEnv([ToyEnv] * 2, context="spawn")
    javas = [psutil.Process(int(pid)) for pid in envs.reset(seed=0)[1]["java"]]
    assert envs.step(envs.action_space.sample())[-1]["pose"]["yaw"].all()
    envs.close()
    envs = SubprocVecEnv([flat_toy], "fork")  # Any other start would import torch again.
    envs.reset()
    info = envs.step(np.array([[0] * 7 + [5, 10]]))[-1][0]
    javas.append(psutil.Process(info["java"]))
    envs.close()
    assert info["pose"]["yaw"] == 10
    wait_until_gone(javas)


def test_a_users_own_engine_runs_in_this_process():
    engine = {"yaw": 0.0}
    with ToyEnv(engine=engine) as env:
        env.reset()
        env.step({"camera": [0, 7]})
        assert env.engine_pid is None
    assert engine == {"yaw": 7, "closed": True}


def test_a_users_own_engine_is_closed_after_a_failure_too():
    engine = {"yaw": 0.0}
    with ToyEnv("raise", "reset", engine=engine) as env, pytest.raises(EngineCrashed):
        env.reset()
    assert engine["closed"]


def test_a_forked_child_gets_an_engine_of_its_own():
    def in_the_child():
        assert cv2.getNumThreads() == 1
        with pytest.raises(gym.error.ResetNeeded, match="forked"):
            env.step({"camera": [0, 90]})
        env.reset(seed=1)
        assert env.step({"camera": [0, 90]})[4]["pose"]["yaw"] == 90
        env.close()

    with ToyEnv() as env:
        env.reset(seed=0)
        assert in_a_fork(in_the_child) == 0
        assert env.step({"camera": [0, 5]})[4]["pose"]["yaw"] == 5


def test_a_users_own_engine_serves_one_environment_at_a_time():
    def in_the_child():
        with pytest.raises(ValueError, match="in use by another process"):
            first.reset()

    engine = {}
    first, second = ToyEnv(engine=engine), ToyEnv(engine=engine)
    first.reset()
    first.step({"camera": [0, 5]})
    with pytest.raises(ValueError, match="in use by another environment"):
        second.reset()
    second.close()
    assert in_a_fork(in_the_child) == 0
    assert engine == {"yaw": 5}
    first.close()
    assert second.reset()[1]["pose"]["yaw"] == 0


def test_a_remembered_python_is_used_until_it_is_forgotten(engines_python, monkeypatch):
    def numpy_version():
        with ToyEnv() as env:
            return env.reset()[1]["numpy"]

    monkeypatch.chdir(engines_python.parents[2])
    remember_python("toy", engines_python.parents[1].name)  # The environment's relative folder.
    monkeypatch.chdir("/")
    assert numpy_version() == "1.23.5"
    remember_python("toy", None)
    assert numpy_version() == np.__version__


@pytest.mark.parametrize("content", ["{", "[]", '{"format_version": 2, "pythons": {}}'])
def test_damaged_settings_are_named_and_kept(content):
    remember_python("toy", sys.executable)
    settings_file().write_text(content)
    with pytest.raises(ValueError, match=r"engines\.json"):
        remember_python("other", sys.executable)
    assert settings_file().read_text() == content


@pytest.mark.parametrize(
    ("python", "cause"),
    [("/no/such/python", "No such file"), ("/bin/true", "not a working Python")],
)
def test_a_wrong_interpreter_is_refused_at_once(python, cause):
    with pytest.raises(EngineUnavailable, match=f"(?s){cause}.*crossview use toy"):
        ToyEnv(python=python)


def test_a_missing_package_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(ToyEnv, "package", EnginePackage("toy", "no_such_game", "pip install it"))
    with pytest.raises(EngineUnavailable, match=r"(?s)no_such_game not installed.*pip install it"):
        ToyEnv()
