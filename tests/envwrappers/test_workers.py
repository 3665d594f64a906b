import os
import signal
import threading
import time

import gymnasium as gym
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwrappers.demos import find_demos, record_episodes
from envwrappers.workers import Pinned, WorkerLost, Workers
from envwrappers.workers.backlog import Backlog
from tests.envwrappers.demos.harness import NoiseEnv, Walker
from tests.processes import wait_until


@pytest.fixture(scope="module")
def pair():
    before = psutil.Process().children()
    with Workers(2) as workers:
        yield workers
    assert set(psutil.Process().children()) <= set(before)


@given(st.lists(st.integers(0, 6), max_size=5), st.randoms())
def test_every_job_is_finished_once_whoever_asks_and_fails(group_sizes, random):
    backlog, finished = Backlog(group_sizes), []
    while backlog:
        job = backlog.take(random.choice("abc"))
        (backlog.give_back if random.random() < 0.3 else finished.append)(job)
    assert sorted(finished) == list(range(sum(group_sizes)))


def test_results_can_wait_for_those_before_them(pair, tmp_path):
    def work(job):
        (tmp_path / str(job)).touch()
        wait_until((tmp_path / "3").exists, "the last job has begun") if job == 0 else None
        return job**2

    results = pair.run("Squares", work, range(4), in_order=True)
    assert list(results) == [(0, 0), (1, 1), (2, 4), (3, 9)]


def test_a_worker_killed_after_it_saved_an_episode_does_not_double_it(pair, tmp_path):
    class DiesAfterSaving(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            if result[2] and self.np_random_seed == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

    lost = pair.lost
    demos = record_episodes(
        NoiseEnv, Walker, range(3), tmp_path, agents_view=DiesAfterSaving, workers=pair
    )
    assert demos == find_demos(tmp_path, pytest.fail) and pair.lost == lost + 1
    assert [demo.name for demo in demos] == [f"noise-000000{seed}" for seed in range(3)]


def test_a_job_that_kills_every_worker_is_given_up_after_three(pair, tmp_path):
    def work(job):
        (tmp_path / str(os.getpid())).touch()
        os._exit(7)

    with pytest.raises(WorkerLost, match=r"Poison lost its worker 3 times.*status 7"):
        list(pair.run("Jobs", work, ["Poison"]))
    assert len(list(tmp_path.iterdir())) == 3


def test_a_jobs_own_error_is_raised_even_if_it_cannot_be_pickled_and_stops_the_rest(pair):
    def work(job):
        time.sleep(job)
        raise KeyError(threading.Lock())

    with pytest.raises(RuntimeError, match="KeyError: <unlocked") as raised:
        list(pair.run("Jobs", work, [0, 3600]))
    assert "in work" in raised.value.__notes__[0]


def test_a_worker_refuses_a_network_that_changed(pair, tmp_path):
    (file := tmp_path / "weights").write_bytes(b"1")
    pinned = Pinned("The policy", file.stat, "st_size")
    assert dict(pair.run("Sizes", lambda _: pinned.get().st_size, [0])) == {0: 1}
    file.write_bytes(b"22")
    with pytest.raises(ValueError, match="The policy changed during the run"):
        list(pair.run("Sizes", lambda _: pinned.get().st_size, [0]))
