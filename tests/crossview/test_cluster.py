"""One worker, four, and a real Ray of two nodes do the same four jobs in Doom."""

import functools
import ipaddress
import os
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium as gym
import numpy as np
import psutil
import pytest

from benchmarks.evaluator import Trial, evaluate
from crossview.cli import main
from envwrappers.demos import find_demos, record_episodes
from envwrappers.doom import Teacher
from envwrappers.runtime.workers import WorkerLost
from envwrappers.workers import Workers
from policies import SBCPolicy, load
from policies.relabelling import RelabelSettings, relabel, run
from tests.cluster import local_cluster
from tests.policies.relabelling.harness import BrightnessTracker
from tests.processes import wait_until

make_env = functools.partial(gym.make, "CrossView-Doom-v0", task="place_door", resolution=(64, 36))


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as started:
        yield started


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return everything(Workers(1), tmp_path_factory.mktemp("alone"))


def contents(demo):
    masks = [note.info.get("target_mask") for note in demo.annotations()]
    return (
        demo.name,
        demo.metadata,
        zlib.crc32(np.stack(list(demo.frames()))),
        demo.actions_file.read_bytes(),
        [None if mask is None else zlib.crc32(mask.copy()) for mask in masks],
    )


def everything(workers, folder, while_recording=lambda folder: None):
    short = functools.partial(make_env, step_limit=6)
    trial = Trial("nano", "place_door", short, lambda env: load("nano"), range(4), clip=True)
    episodes = evaluate([trial], workers)

    class WaitingTeacher(Teacher):
        def reset(self, seed=None):
            wait_until((folder / "go").exists, "it may go on")
            super().reset(seed=seed)

    def interfere():
        while_recording(folder / "play")
        (folder / "go").touch()

    with ThreadPoolExecutor(1) as thread:
        meanwhile = thread.submit(interfere)
        record_episodes(make_env, WaitingTeacher, range(4), folder / "play", workers=workers)
        meanwhile.result()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "Tracker", BrightnessTracker)
        relabel(folder / "play", folder / "clips", RelabelSettings(max_steps=6), workers=workers)
    policy = SBCPolicy.from_demos(folder / "play", index=folder / "index", workers=workers)
    assert not list(folder.rglob(".crossview-*"))
    return {
        "episodes": [replace(episode, seconds=0) for episode in episodes],
        "recordings": [contents(demo) for demo in find_demos(folder / "play", pytest.fail)],
        "clips": [contents(clip) for clip in find_demos(folder / "clips", pytest.fail)],
        "index": ([x.name for x in policy.demos], zlib.crc32(policy.latents), policy.thresholds),
    }


def test_four_workers_give_what_one_does(alone, tmp_path):
    assert [len(alone[job]) for job in ("episodes", "recordings", "clips")] == [4, 4, 4]
    with Workers(4) as workers:
        assert everything(workers, tmp_path) == alone


def test_ray_gives_the_same_though_a_node_is_killed_midway(cluster, alone, tmp_path):
    second = cluster.add_node()

    def kill_it(folder):
        wait_until(lambda: len(list(folder.glob(".crossview-draft-*/actions"))) == 2, "both record")
        cluster.kill(second)

    with Workers(ray=cluster.address) as workers:
        nodes = dict(workers.run("Nodes", meet_in(tmp_path), range(2)))
        assert workers.count == len(set(nodes.values())) == 2
        sockets = [x for each in cluster.all_processes() for x in each.net_connections("inet")]
        assert sockets and all(is_loopback(x.laddr.ip) for x in sockets)
        assert everything(workers, tmp_path, kill_it) == alone
        assert workers.lost >= 1  # Ray may put a replacement on the node before it knows.


def meet_in(folder):
    """Return work that names its node, once two jobs have begun."""

    def meet(job):
        (folder / f"{job}.here").touch()
        wait_until(lambda: len(list(folder.glob("*.here"))) == 2, "the other worker is there")
        return next(x.pid for x in psutil.Process().parents() if x.name() == "raylet")

    return meet


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_what_a_cluster_gives_and_lacks(cluster, tmp_path):
    with Workers(1, cluster.address, device="cuda") as workers:
        seen = workers.run("GPUs", lambda _: os.environ["CUDA_VISIBLE_DEVICES"], [0])
        assert dict(seen) == {0: "0"}
        with (
            pytest.raises(WorkerLost, match="no room for a worker"),
            Workers(1, cluster.address, patience_s=0.5) as crowded_out,
        ):
            list(crowded_out.run("Nothing", abs, [0]))
        with pytest.raises(ValueError, match=r"does not see .*elsewhere"):
            list(workers.run("Nothing", abs, [0], reads=[tmp_path / "elsewhere"]))
        with pytest.raises(ValueError, match="has 2 CPUs"), Workers(1, cluster.address, threads=2):
            pass


@pytest.mark.parametrize(
    "command", ["record --out {}/out", "relabel {} --out {}-out", "index {} --out {}-out"]
)
def test_a_wrong_address_is_refused_at_once(cluster, command, tmp_path):
    arguments = command.replace("{}", str(tmp_path)).split()
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(SystemExit, match="No Ray cluster answers"):
            main([*arguments, "--ray", f"127.0.0.1:{unheard.getsockname()[1]}"])
    with pytest.raises(SystemExit, match="HOST:PORT"):
        main([*arguments, "--ray", "head"])
    with pytest.raises(SystemExit, match="workers must be at least 1"):
        main([*arguments, "--workers", "0"])
