import math
import os
import signal
import socket
import threading
import time

import gymnasium as gym
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwrappers.demos import find_demos, record_episodes
from envwrappers.runtime.workers import BackgroundWorker, Pinned, WorkerLost
from envwrappers.runtime.workers.backlog import Backlog
from envwrappers.runtime.workers.process import own_workers
from envwrappers.workers import Workers, share_of_cores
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


def test_a_short_run_goes_to_a_live_worker_and_starts_no_other(pair, tmp_path):
    """On a full cluster, a new one would wait for the idle one's place."""

    def meet(job):
        (tmp_path / str(job)).touch()
        wait_until((tmp_path / str(1 - job)).exists, "the other worker has started")

    dict(pair.run("Meeting", meet, range(2)))
    with pytest.raises(ZeroDivisionError):  # This ends the first post's worker.
        dict(pair.run("Failing", lambda _: 1 / 0, [0]))
    [survivor] = own_workers()
    assert dict(pair.run("Asking", lambda _: os.getpid(), [0])) == {0: survivor.pid}


@pytest.mark.parametrize("patience_s", [0, -1, math.inf, math.nan])
def test_patience_is_finite_and_above_zero(patience_s):
    with pytest.raises(ValueError, match="patience_s"):
        Workers(2, patience_s=patience_s)


def test_threads_stay_within_the_cores_that_this_process_may_use(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    assert share_of_cores(1) == share_of_cores(2) == 1


def test_background_calls_run_in_order_and_end_with_the_block():
    before = own_workers()
    with BackgroundWorker() as worker:
        calls = [worker.submit(divmod, 7, 0), worker.submit(lambda: os.getpid())]
        assert isinstance(calls[0].exception(), ZeroDivisionError)
        assert calls[1].result() != os.getpid()
        worker.submit(time.sleep, 3600)
    assert own_workers() == before


@pytest.mark.parametrize(
    ("fault", "cause"), [(signal.SIGKILL, "killed"), (signal.SIGSTOP, "silent")]
)
def test_a_background_worker_lost_in_the_middle_of_its_answer_is_reported(fault, cause):
    def answer_in_part():
        def send_a_part(channel, answer):
            channel.send(answer[:1000])
            if len(answer) > 1000:
                os.kill(os.getpid(), fault)

        socket.socket.sendall = send_a_part
        return bytes(10_000)

    with BackgroundWorker(patience_s=5) as worker, pytest.raises(WorkerLost, match=cause):
        worker.submit(answer_in_part).result()
