"""A served policy against the same one played locally, over loopback."""

import contextlib
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import policies
from envwrappers.bridge import wire
from envwrappers.codec import encode_action
from policies import RandomPolicy, Rocket2Policy
from policies.served import PolicyServer, ServedPolicy, ServerSettings
from policies.served.batching import Batcher
from tests.forks import in_a_fork
from tests.policies.rocket2.test_policy import tiny_paper
from tests.policies.rocket2.test_step import eventful_play, observation

OBS = observation(0, 1)


@pytest.fixture(scope="module")
def server():
    with PolicyServer(Rocket2Policy.load, ServerSettings(port=0, max_message_mib=1)) as server:
        yield server


def actions_of(policy, seed, steps=8):
    policy.reset(seed=seed)
    episode = (observation(seed + step, seed + step // 3) for step in range(steps))
    return [encode_action(policy.act(obs)) for obs in episode]


def test_outputs_are_the_local_ones_through_new_goals_resets_and_rows(server):
    remote, local = policies.load(server.address), Rocket2Policy.load()
    np.testing.assert_array_equal(eventful_play(remote, 6), eventful_play(local, 6))
    assert remote.checkpoint_identity == local.checkpoint_identity


@pytest.mark.parametrize("name", ["nano", "random", "vpt-nano"])
def test_clients_at_once_each_get_the_local_actions_for_their_seed(name):
    local = policies.load(name)
    expected = [actions_of(local, seed) for seed in range(3)]
    assert expected[0] != expected[1]
    with PolicyServer(lambda: policies.load(name)) as server, ThreadPoolExecutor(3) as threads:
        found = threads.map(lambda seed: actions_of(policies.load(server.address), seed), range(3))
        assert [*found] == expected


def test_clients_with_no_seed_choose_apart(server):
    clients = [policies.load(server.address) for _ in range(2)]
    first, second = ([encode_action(each.act(OBS)) for _ in range(40)] for each in clients)
    assert first != second


@pytest.mark.parametrize("guidance", [0, 1.5])
def test_waiting_steps_run_as_one_batch_and_a_bad_one_fails_alone(guidance):
    network, batch_sizes = tiny_paper().network, []
    alone, together = ([Rocket2Policy(network, guidance=guidance) for _ in "abc"] for _ in "ab")
    for policy in (alone[0], together[0]):  # So that the rings stand at different places.
        policy.act(OBS)
    network.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    with ThreadPoolExecutor(1) as one_thread:
        batcher = Batcher(one_thread)
        for step in range(4):
            rows = [[observation(step, 1)], [observation(step, 2), observation(9, step)]]
            one_thread.submit((held := threading.Event()).wait)
            turns = [batcher.submit(together[n], rows[n], [{}] * len(rows[n])) for n in (0, 1)]
            bad = batcher.submit(together[2], [OBS | {"interaction": 9}], None)
            held.set()
            assert [len(turn.result()) for turn in turns] == [1, 2]
            assert "Unknown interaction" in str(bad.exception())
            assert batch_sizes == [6 if guidance else 3]
            for n in (0, 1):
                alone[n].act_rows(rows[n], [{}] * len(rows[n]))
                logps = (each[n].last_inference.camera_logp for each in (alone, together))
                np.testing.assert_allclose(*logps, 0, 1e-4)
            batch_sizes.clear()


def test_a_goal_that_is_changed_in_place_is_sent_again(server):
    obs, logps = observation(0, 1), []
    for policy in (policies.load(server.address), Rocket2Policy.load()):
        mask = obs["goal_mask"].copy()
        for _ in range(2):
            policy.act(obs | {"goal_mask": mask}, {})
            mask[:18] = False
        logps.append(policy.last_inference.camera_logp)
    np.testing.assert_array_equal(*logps)


def test_it_listens_on_loopback_and_lets_in_only_the_token(server):
    assert server.address.startswith("ws://127.0.0.1:")
    for address in (server.address.partition("/?")[0], server.address + "x"):
        with pytest.raises(ConnectionError, match="token is missing or out of date") as refusal:
            policies.load(address)
        assert "token=" not in str(refusal.value)
    with pytest.raises(InvalidStatus), connect(server.address, origin="http://a.test", proxy=None):
        pass


def test_mistakes_are_named_and_the_episode_goes_on(server):
    remote, local = policies.load(server.address), Rocket2Policy.load()
    for policy in (remote, local):
        policy.act(OBS, {})
    for mistake, cause in [
        (lambda: remote.act(OBS | {"pov": np.zeros((600, 600, 3), np.uint8)}), "limit of 1,048"),
        (lambda: remote.act(OBS | {"interaction": 9}), "Unknown interaction"),
        (lambda: remote.act_rows([OBS, OBS]), "2 rows after 1"),
        (lambda: remote.act_rows([]), "from 1 to 256 rows"),
        (lambda: remote.reset(seed=0.5), "whole seed"),
        (lambda: remote.save("copy"), "stay on its server"),
        (lambda: policies.load(server.address, device="cuda"), "--policy-options"),
        (lambda: policies.load(server.address, timeout_s=0), "above 0"),
        (lambda: policies.load("ws://127.0.0.1:port"), "not an address"),
    ]:
        with pytest.raises(ValueError, match=cause):
            mistake()
    for policy in (remote, local):
        policy.act(OBS, {})
    assert (remote.last_inference.camera_logp == local.last_inference.camera_logp).all()


def test_the_server_answers_damage_and_hangs_up_on_an_oversized_message(server):
    with connect(server.address, proxy=None) as connection:
        connection.recv()

        random, whole = np.random.default_rng(0), wire.pack({"call": "reset", "seed": 1})
        cut_short = [whole[:length] for length in range(len(whole))]
        for packed in [*cut_short, *map(random.bytes, range(40)), *map(wire.pack, ([], {}, 1))]:
            connection.send(packed)
            assert wire.unpack(connection.recv(10))["error"]
        with contextlib.suppress(ConnectionClosed):
            connection.send(bytes(2**20 + 1))
        with pytest.raises(ConnectionClosed):
            connection.recv(10)
    assert policies.load(server.address).act(OBS)


def test_a_client_too_many_is_refused():
    with PolicyServer(RandomPolicy, ServerSettings(port=0, max_clients=1)) as server:
        first = policies.load(server.address)
        with pytest.raises(ConnectionError, match="--max-clients"):
            policies.load(server.address)
        assert first.act(OBS)


def test_a_stopped_server_is_an_error_at_each_call():
    with PolicyServer(RandomPolicy) as server:
        remote = policies.load(server.address)
    for call, cause in [
        (lambda: remote.act(OBS), "Lost the connection to ws://127.0.0.1"),
        (lambda: remote.act(OBS), r"Call reset\(\)"),
        (remote.reset, "Is crossview serve running"),
    ]:
        with pytest.raises(ConnectionError, match=cause):
            call()


def test_a_stuck_policy_times_out_and_a_failing_one_is_named():
    freed = threading.Event()

    class Stuck(RandomPolicy):
        def act_rows(self, observations, prev_actions=None):
            freed.wait()
            return 1 / 0

    with PolicyServer(Stuck) as server:
        remote = policies.load(server.address)
        remote._link._timeout_s = 0.2  # Not the connecting, which a busy machine may delay.
        with pytest.raises(TimeoutError, match=r"did not answer within 0\.2 s"):
            remote.act(OBS)
        freed.set()
        remote.reset()
        with pytest.raises(ValueError, match="failed with ZeroDivisionError"):
            remote.act(OBS)


def test_a_port_that_never_answers_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(OSError, match="timed out"):
        ServedPolicy.load(f"ws://127.0.0.1:{mute.getsockname()[1]}", timeout_s=0.2)


def test_copies_and_forks_leave_the_originals_connection_alone(server):
    remote = policies.load(server.address)
    expected = actions_of(remote, 0)
    assert actions_of(pickle.loads(pickle.dumps(remote)), 0) == expected

    def in_the_child():
        assert actions_of(remote, 0) == expected
        remote.close()

    assert in_a_fork(in_the_child) == 0
    assert remote.act(OBS)
