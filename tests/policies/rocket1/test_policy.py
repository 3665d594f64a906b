"""ROCKET-1's interface, on seeded weights. These need no golden files."""

from collections import Counter

import numpy as np
import pytest
import torch

import policies
from envwrappers.codec import encode_action
from policies import Rocket1Policy
from tests.policies.rocket1.tiny import observation, tiny_policy


def played(policy, seeds):
    return [encode_action(policy.act(observation(seed))) for seed in seeds]


def test_regression_values():
    """Taken from this code when it matched the golden files. The steps overflow the window."""
    policy = tiny_policy()
    last = [policy.infer(observation(seed)) for seed in range(6)][-1]
    np.testing.assert_allclose(
        last.camera_logp[::30], [-5.8589, -4.2078, -4.7394, -7.2116, -3.9527], 0, 2e-4
    )
    np.testing.assert_allclose(
        last.buttons_logp[::2000], [-9.4899, -9.4046, -7.8831, -8.9192, -10.2215], 0, 2e-4
    )


def test_it_survives_saving_and_a_seed_repeats_its_actions(tmp_path):
    policy = tiny_policy(temperature=0.7, nucleus=0.6)
    policy.save(tmp_path)
    loaded = policies.load(tmp_path)
    assert isinstance(loaded, Rocket1Policy) and loaded.checkpoint_sha256
    assert (loaded.temperature, loaded.nucleus) == (0.7, 0.6)
    runs = []
    for each, seed in ((policy, 1), (loaded, 1), (loaded, 2)):
        each.reset(seed=seed)
        runs.append(played(each, range(5)))
    assert runs[0] == runs[1] != runs[2]


def test_rows_act_as_they_would_alone_and_reset_singly():
    policy, rows = tiny_policy(temperature=0), []
    for step in range(5):
        if step == 2:
            policy.reset_rows([False, True])
        pair = observation(step), observation(10 + step)
        actions = policy.act_batch({key: np.array([obs[key] for obs in pair]) for key in pair[0]})
        rows.append([encode_action({k: v[row] for k, v in actions.items()}) for row in (0, 1)])
    with pytest.raises(ValueError, match="Got 1 rows after 2"):
        policy.act(observation(0))
    policy.reset()
    assert [first for first, _ in rows] == played(policy, range(5))
    policy.reset()
    assert [second for _, second in rows[2:]] == played(policy, range(12, 15))


@torch.no_grad()
def test_a_whole_clip_at_once_gives_what_single_steps_do():
    policy = tiny_policy()
    network, clip = policy.network, [observation(seed) for seed in range(5)]
    latent, _ = network(
        torch.tensor(np.array([[network.resize_view(obs["pov"]) for obs in clip]])),
        torch.tensor(np.array([[network.resize_mask(obs["goal_mask"]) for obs in clip]])),
        torch.tensor([[obs["interaction"] for obs in clip]]),
    )
    stepped = [policy.infer(obs).camera_logp for obs in clip]
    np.testing.assert_allclose(network.action_head(latent)[1][0], stepped, 0, 1e-4)


@torch.no_grad()
def test_draws_keep_to_the_nucleus():
    policy = tiny_policy()
    head = policy.network.action_head.camera
    head.weight.zero_()
    head.bias.fill_(-50)
    head.bias[:4] = torch.tensor([0.1, 0.5, 0.1, 0.3]).log()
    policy.nucleus = 0.75
    policy.reset(seed=0)
    scores = policy.infer(observation(0)).camera_logp
    counts = Counter(policy._sample(scores) for _ in range(2000))
    assert counts.keys() == {1, 3} and counts[1] / 2000 == pytest.approx(5 / 8, abs=0.03)


def first_output(policy, **changes):
    policy.reset()
    return policy.infer(observation(3) | changes).camera_logp


def test_it_reads_the_mask_in_any_spelling_and_never_the_goal_view():
    policy, mask = tiny_policy(), observation(3)["goal_mask"]
    plain = first_output(policy)
    for same in ({"goal_mask": 255 * mask}, {"goal_mask": mask > 0}, {"goal_view": None}):
        np.testing.assert_array_equal(first_output(policy, **same), plain)
    assert np.abs(first_output(policy, goal_mask=0 * mask) - plain).max() > 1e-3


def test_bfloat16_stays_close_and_cannot_be_saved_and_int8_is_refused(tmp_path):
    with pytest.raises(ValueError, match="would change this network's actions"):
        tiny_policy(precision="int8")
    policy = tiny_policy(precision="bfloat16")
    np.testing.assert_allclose(first_output(policy), first_output(tiny_policy()), 0, 0.5)
    with pytest.raises(ValueError, match="lost precision"):
        policy.save(tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"goal_mask": np.ones((9, 9), np.uint8)}, "mask of the current frame"),
        ({"goal_mask": np.full((36, 64), 0.4)}, "Threshold it"),
        ({"interaction": -1}, "Unknown interaction"),
    ],
)
def test_bad_observations_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        first_output(tiny_policy(), **changes)


def test_bad_options_and_other_policies_are_refused():
    with pytest.raises(ValueError, match="nucleus must be"):
        tiny_policy(nucleus=0)
    with pytest.raises(policies.CheckpointError, match="'rocket2' policy, not ROCKET-1"):
        Rocket1Policy.load("nano")
