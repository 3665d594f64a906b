"""The static cache and its replay as a graph, against the network's plain forward pass."""

import copy
import functools

import numpy as np
import pytest
import torch

from envwrappers import noop_action
from policies import Rocket2Policy
from policies.fast import graphs
from policies.rocket2.network import action_vector
from tests import hub
from tests.policies.rocket2.test_policy import tiny_paper

MAKERS = {"nano": Rocket2Policy.load, "tiny paper": tiny_paper}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


def observation(frame, goal):
    pov, view = (
        np.random.default_rng(seed).integers(0, 256, (36, 64, 3), np.uint8)
        for seed in (frame, 1000 + goal)
    )
    return {"pov": pov, "goal_view": view, "goal_mask": view[..., 0] > 200, "interaction": goal % 7}


def eventful_play(policy, steps):
    """Return the first row's outputs, over changes of goal, resets and numbers of rows."""
    seen = []
    for rows, count in ((2, steps), (2, 2), (1, 2)):
        policy.reset(seed=0)
        for step in range(count):
            if step in (2, 3):
                policy.reset_rows(np.arange(rows) == 3 - step)
            batch = [observation(len(seen) + row, 3 * row + step // 2) for row in range(rows)]
            policy.act_rows(batch, [{"jump": step % 2, "camera": [step, -1]}] * rows)
            seen.append(policy.last_inference)
    return np.array([np.hstack([*vars(each).values()]) for each in seen])


@pytest.mark.parametrize("name", MAKERS)
@torch.no_grad()
def test_steps_equal_one_pass_over_the_episode_long_after_the_cache_wraps(name):
    policy, episode = MAKERS[name](), [observation(step, 1) for step in range(20)]
    stepped = [policy.infer(obs).camera_logp for obs in episode]
    network, vision, first = policy.network, policy.network.vision, episode[0]
    views = [first["goal_view"], *(obs["pov"] for obs in episode)]
    features = vision.encode_views(torch.tensor(np.stack([*map(vision.resize_view, views)])))
    mask = torch.tensor(vision.resize_mask(first["goal_mask"].astype(np.uint8)))
    prediction, _ = network(
        features[None, 1:],
        vision.encode_goals(features[:1], mask[None]),
        torch.tensor([1]),
        torch.tensor(action_vector(noop_action())).expand(1, len(episode), -1),
    )
    np.testing.assert_allclose(stepped, network.action_head(prediction.latent)[1][0], 0, 5e-4)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_copy_goes_on_from_the_same_memory_and_leaves_the_original_alone(duplicate, device):
    def play(policy, frames):
        return [policy.infer(observation(frame, 1)).camera_logp for frame in frames]

    make = functools.partial(tiny_paper, device=device)
    original = make()
    play(original, [0])
    twin = duplicate(original)
    found = play(twin, [1, 2])
    twin.reset()
    found += play(twin, [3]) + play(original, [4])
    expected = [x for frames in ([0, 1, 2], [3], [0, 4]) for x in play(make(), frames)]
    np.testing.assert_allclose(found, np.delete(expected, [0, 4], axis=0), 0, 1e-4)


def test_guidance_follows_weights_that_changed_before_a_reset():
    policy, obs = tiny_paper(guidance=1.5), observation(0, 1)
    policy.infer(obs)
    for weight in policy.network.vision.parameters():
        weight.data.mul_(1.5)
    policy.reset()
    fresh = Rocket2Policy(policy.network, guidance=1.5)
    np.testing.assert_array_equal(policy.infer(obs).camera_logp, fresh.infer(obs).camera_logp)


def test_a_refused_step_changes_nothing():
    policy, fresh, obs = tiny_paper(), tiny_paper(), observation(0, 1)
    with pytest.raises(ValueError, match="mask is empty"):
        policy.act_rows([obs, obs | {"goal_mask": np.zeros((36, 64), bool)}])
    with pytest.raises(ValueError, match="no observations"):
        policy.act_rows([])
    np.testing.assert_array_equal(policy.infer(obs).camera_logp, fresh.infer(obs).camera_logp)
    with pytest.raises(ValueError, match="2 previous actions for 1 rows"):
        policy.act_rows([obs], [{}, {}])
    with pytest.raises(ValueError, match="2 rows after 1"):
        policy.act_rows([obs, obs])
    np.testing.assert_array_equal(policy.infer(obs).camera_logp, fresh.infer(obs).camera_logp)


@needs_gpu
@pytest.mark.parametrize("guidance", [0, 1.5])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.02), ("bfloat16", 1)])
def test_a_gpu_acts_like_the_cpu(guidance, precision, tolerance):
    on_gpu = tiny_paper(guidance=guidance, precision=precision, device="cuda")
    expected = eventful_play(tiny_paper(guidance=guidance), 20)
    np.testing.assert_allclose(eventful_play(on_gpu, 20), expected, 0, tolerance)


@needs_gpu
@pytest.mark.parametrize("name", ["nano", "dino"])
def test_a_gpus_graph_acts_like_its_plain_calls(name, monkeypatch):
    if name == "dino":
        hub.require(hub.DINOV2)
    replayed = eventful_play(Rocket2Policy.load(name, "cuda", guidance=1.5), 20)
    monkeypatch.setattr(graphs, "has_graphs", lambda _: False)
    plain = eventful_play(Rocket2Policy.load(name, "cuda", guidance=1.5), 20)
    np.testing.assert_allclose(replayed, plain, 1e-3, 1e-2)
