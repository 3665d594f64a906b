import copy
import functools
import zlib
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.special import logsumexp

import policies
from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12, noop_action
from envwrappers.codec import encode_action
from policies import Rocket2Policy
from policies.blocks.vit import ViTSize
from policies.rocket2 import PRESETS
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import FusionSettings

TINY_PAPER = replace(
    PRESETS["paper"],
    vision=FusionSettings(
        view=ViTSize(64, 1, 64), mask=ViTSize(64, 1, 64), layers=2, view_tokens=2
    ),
    width=32,
    heads=2,
    temporal_layers=2,
    memory_steps=3,
)


@functools.cache
def tiny_paper_network():
    network = Rocket2Network(TINY_PAPER)
    for name, tensor in network.state_dict().items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tensor.shape)
        tensor.copy_(torch.tensor(noise / tensor[0].numel() ** 0.5))
    return network


def tiny_paper(**options):
    return Rocket2Policy(copy.deepcopy(tiny_paper_network()), **options)


@pytest.fixture(params=["nano", "tiny paper"])
def make_policy(request):
    return Rocket2Policy.load if request.param == "nano" else tiny_paper


@pytest.fixture(scope="module")
def episodes():
    """Observations from two of the teacher's episodes."""
    with gym.make("CrossView-Doom-v0", task="interact_house", resolution=(256, 144)) as env:
        teacher = env.unwrapped.make_teacher()
        return [
            [env.reset(seed=seed)[0], *(env.step(teacher.act())[0] for _ in range(15))]
            for seed in (0, 1)
        ]


def test_the_paper_architecture_keeps_its_regression_values():
    random = np.random.RandomState(0)
    images = random.randint(0, 256, (6, 36, 64, 3), dtype=np.uint8)
    goal = {"goal_view": images[0], "goal_mask": images[0, ..., 0] > 128, "interaction": 3}
    policy = tiny_paper()
    for image in images[1:]:
        result = policy.infer({"pov": image, **goal}, {"jump": 1, "camera": [1, -2]})
    values = [result.buttons_logp[289], result.camera_logp[65], result.visibility, *result.point]
    np.testing.assert_allclose(values, [-9.88264, -5.55022, 0.14587, -0.29269, 1.35471], atol=2e-4)


def test_inference_has_the_published_shapes(make_policy, episodes):
    result = make_policy(guidance=1.5).infer(episodes[0][0])
    shapes = {name: value.shape for name, value in vars(result).items()}
    assert shapes == {
        "buttons_logp": (8641,),
        "camera_logp": (121,),
        "visibility": (),
        "point": (2,),
        "bbox": (4,),
    }
    assert logsumexp(result.buttons_logp) == pytest.approx(0, abs=1e-4)
    assert logsumexp(result.camera_logp) == pytest.approx(0, abs=1e-4)


def test_a_goal_is_encoded_once_and_again_when_it_changes(make_policy, episodes, monkeypatch):
    policy, calls = make_policy(), []
    encode = policy.network.vision.encode_goals
    monkeypatch.setattr(
        policy.network.vision, "encode_goals", lambda *args: calls.append(1) or encode(*args)
    )
    for obs in episodes[0]:
        policy.act(obs)
    assert len(calls) == 1
    obs = {**obs, "goal_mask": obs["goal_mask"].copy()}
    policy.act(obs)
    obs["goal_mask"][0, 0] = 1  # Changed in place, as some vector environments do.
    policy.act(obs)
    assert len(calls) == 2


def test_memory_is_bounded_so_the_distant_past_makes_no_difference(make_policy, episodes):
    def last_logp(history):
        policy = make_policy()
        return [policy.infer(obs) for obs in history][-1].camera_logp

    np.testing.assert_allclose(
        last_logp(episodes[1] + episodes[0]), last_logp(episodes[0]), 0, 1e-4
    )
    assert np.abs(last_logp(episodes[0]) - last_logp(episodes[0][-1:])).max() > 1e-3


def test_act_assumes_its_last_action_was_carried_out(make_policy, episodes):
    first, second = episodes[0][:2]

    def after(previous):
        policy = make_policy(temperature=0)
        action = policy.act(first)
        return policy.infer(second, previous(action)).camera_logp

    np.testing.assert_array_equal(after(lambda action: None), after(lambda action: action))
    assert not np.array_equal(after(lambda action: None), after(lambda action: noop_action()))


@pytest.mark.parametrize("guidance", [0, 1.5])
def test_rows_of_a_batch_act_and_reset_like_single_policies(make_policy, episodes, guidance):
    batched, *singles = (make_policy(temperature=0, guidance=guidance) for _ in range(3))
    for step, rows in enumerate(zip(*episodes, strict=True)):
        if step == 5:
            batched.reset_rows(np.array([True, False]))
            singles[0].reset()
        actions = batched.act_batch({key: np.array([row[key] for row in rows]) for key in rows[0]})
        for row, single in enumerate(singles):
            action = {key: values[row] for key, values in actions.items()}
            assert encode_action(action) == encode_action(single.act(rows[row]))
        np.testing.assert_allclose(
            batched.last_inference.camera_logp, singles[0].last_inference.camera_logp, 0, 1e-3
        )


def test_batched_actions_drive_a_vector_environment():
    envs, policy = gym.make_vec("CrossView-Doom-v0", 2, "sync"), Rocket2Policy.load("nano")
    obs, start = envs.reset(seed=0)
    for _ in range(6):
        obs, *_, info = envs.step(policy.act_batch(obs))
    envs.close()
    assert (info["pose"]["y"] > start["pose"]["y"]).all()


def test_sampling_follows_the_distribution_and_the_seed(episodes):
    policy, obs = tiny_paper(temperature=0.25), episodes[0][0]
    logp = policy.infer(obs).camera_logp / 0.25
    expected = np.exp(logp - logsumexp(logp))
    policy.reset(seed=0)
    draws = [policy._sample(logp * 0.25) for _ in range(4000)]
    np.testing.assert_allclose(np.bincount(draws, minlength=121) / 4000, expected, atol=0.03)

    def played(seed):
        policy.reset(seed=seed)
        return [encode_action(policy.act(obs)) for obs in episodes[0][:4]]

    assert played(0) == played(0) != played(1)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precisions_stay_close(make_policy, episodes, precision, tmp_path):
    if (make_policy, precision) == (tiny_paper, "int8"):
        with pytest.raises(ValueError, match="would change this network's actions"):
            make_policy(precision=precision)
        return
    exact, rough = make_policy(), make_policy(precision=precision)
    moved = [
        np.abs(np.exp(exact.infer(obs).camera_logp) - np.exp(rough.infer(obs).camera_logp)).sum()
        / 2
        for obs in episodes[0][:6]
    ]
    assert 0 < np.median(moved) < 0.2
    with pytest.raises(ValueError, match="float32"):
        rough.save(tmp_path)


def test_saving_and_loading_changes_nothing(make_policy, episodes, tmp_path):
    policy = make_policy(temperature=0.25)
    policy.save(tmp_path / "new folder")
    loaded = policies.load(str(tmp_path / "new folder"))
    assert loaded.temperature == 0.25
    for obs in episodes[0][:3]:
        np.testing.assert_allclose(
            policy.infer(obs).buttons_logp, loaded.infer(obs).buttons_logp, 1e-5, 1e-5
        )


def test_mistakes_are_recognised(episodes):
    policy, obs = Rocket2Policy.load("nano"), episodes[0][0]
    mistakes = {
        "first item": (obs, {}),
        "keys": obs["pov"],
        "act_batch": {key: np.array([value]) for key, value in obs.items()},
        "uint8": {**obs, "pov": obs["pov"] / 255},
        "mask is empty": {**obs, "goal_mask": 0 * obs["goal_mask"]},
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(ValueError, match=cause):
            policy.act(mistake)
    for option in ({"precision": "fp16"}, {"device": "gpu"}, {"guidance": -1}):
        with pytest.raises(ValueError, match=next(iter(option))):
            Rocket2Policy.load("nano", **option)


def test_nano_wins_most_episodes_and_follows_the_mask():
    policy, wins = Rocket2Policy.load("nano"), {False: 0, True: 0}
    for task in INTERACTION12:
        with gym.make("CrossView-Doom-v0", task=task, resolution=(256, 144)) as env:
            for seed, decoy in ((0, False), (1, False), (0, True)):
                obs, info = env.reset(seed=FIRST_EVALUATION_SEED + seed, options={"decoy": decoy})
                policy.reset(seed=seed)
                while not (info["success"] or info["failure"]):
                    obs, *_, info = env.step(policy.act(obs))
                wins[decoy] += info["success"]
    assert wins[False] >= 0.7 * 24 and wins[True] <= 2
