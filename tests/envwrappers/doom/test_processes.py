"""The engine's process and files, through closing, crashes and interruptions."""

import functools
import gc
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from envwrappers import EngineCrashed
from envwrappers.doom import DoomEnv
from tests.processes import is_alive, wait_until_gone

NEVER_CLOSES = """
import sys
from envwrappers.doom import DoomEnv
env = DoomEnv(step_limit=10**9)
env.reset()
print(env.engine_pid, flush=True)
if input() == "raise":
    raise RuntimeError
while True:
    env.step({})
"""


def shared_memory(engine):
    files = [Path(region.path) for region in engine.memory_maps() if "/ViZDoom" in region.path]
    assert files
    return files


@pytest.mark.parametrize("ending", ["exception", "Ctrl-C", "SIGINT", "SIGTERM", "SIGKILL"])
def test_nothing_outlives_a_program_that_never_closes(ending, tmp_path):
    work, temporary = tmp_path / "my work", tmp_path / "my temporary files"
    work.mkdir()
    temporary.mkdir()
    with psutil.Popen(
        [sys.executable, "-c", NEVER_CLOSES],
        cwd=work,
        env={**os.environ, "TMPDIR": str(temporary)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as program:
        memory = shared_memory(psutil.Process(int(program.stdout.readline())))
        descendants = program.children(recursive=True)
        print("raise" if ending == "exception" else "play", file=program.stdin, flush=True)
        if ending == "Ctrl-C":
            os.killpg(program.pid, signal.SIGINT)
        elif ending != "exception":
            program.send_signal(signal.Signals[ending])
        assert program.wait(60) != 0
    wait_until_gone(descendants)
    assert [*work.iterdir(), *temporary.glob("crossview*"), *filter(Path.exists, memory)] == []


@pytest.mark.parametrize("closed", [True, False], ids=["closed", "dropped"])
def test_the_engine_ends_with_its_environment(closed):
    env = DoomEnv()
    env.reset()
    env.step({})
    engine = psutil.Process(env.engine_pid)
    folder = Path(engine.cwd())
    if closed:
        env.close()
        assert not is_alive(engine) and not folder.exists()
    del env
    gc.collect()
    wait_until_gone([engine])


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
@pytest.mark.parametrize("stage", ["step", "reset"])
def test_a_killed_or_frozen_engine_raises_and_the_next_reset_recovers(sent, stage):
    with DoomEnv(deadline_s=5) as env:
        before = env.reset(seed=4)[0]["pov"]
        engine = psutil.Process(env.engine_pid)
        memory = shared_memory(engine)
        engine.send_signal(sent)
        call = functools.partial(env.step, {}) if stage == "step" else env.reset
        with pytest.raises(EngineCrashed, match=f"(?s)during {stage}.*log:.*scene") as caught:
            [call() for _ in range(5)]  # The engine finishes its tic before it obeys SIGTERM.
        assert not is_alive(engine) and not any(map(Path.exists, memory))
        with pytest.raises(gym.error.ResetNeeded):
            env.step({})
        np.testing.assert_array_equal(env.reset(seed=4)[0]["pov"], before)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
