"""How STEVE-1 and GROOT-1 take prompts and keep their memory."""

import numpy as np
import pytest

import policies
from envwrappers.demos import VideoWriter
from envwrappers.demos.video import read_frames
from policies.prompted import video_frames
from tests.policies.prompted import tiny
from tests.policies.vpt.tiny import frames, observation

VIDEO, OTHER, STEPS = frames(3, seed=1), frames(3, seed=2), frames(4, 2, seed=3)


@pytest.fixture(scope="module")
def steve1(tmp_path_factory):
    return tiny.write_steve1(tmp_path_factory.mktemp("steve1"))


@pytest.fixture(scope="module")
def groot(tmp_path_factory):
    return tiny.write_groot(tmp_path_factory.mktemp("groot"))


@pytest.fixture(params=["steve1", "groot"])
def guided(request):
    """Loads one with guidance and a video."""
    source = request.getfixturevalue(request.param)
    options = {"baseline": OTHER} if request.param == "groot" else {}
    return lambda **more: policies.load(source, guidance=2, video=VIDEO, **options, **more)


def camera(policy, frame):
    return policy.infer({"pov": frame}).camera_logp


def test_a_new_prompt_keeps_the_memory_and_a_reset_keeps_the_prompt(guided):
    policy = guided()
    first, second = (camera(policy, frame) for frame in STEPS[:2, 0])
    policy.reset()
    np.testing.assert_array_equal(camera(policy, STEPS[0, 0]), first)
    policy.set_prompt(video=VIDEO)
    np.testing.assert_array_equal(camera(policy, STEPS[1, 0]), second)
    policy.reset()
    assert np.abs(camera(policy, STEPS[1, 0]) - second).max() > 1e-3
    policy.reset()
    policy.set_prompt(video=255 - VIDEO // 4)
    assert np.abs(camera(policy, STEPS[0, 0]) - first).max() > 1e-3


def test_rows_act_as_they_would_alone(guided):
    together, *alone = (guided(temperature=0) for _ in range(3))
    for number, step in enumerate(STEPS):
        if number == 2:
            together.reset_rows([False, True])
            alone[1].reset()
        wanted = [each.act(observation(x)) for each, x in zip(alone, step, strict=True)]
        np.testing.assert_equal(together.act_rows([*map(observation, step)]), wanted)
    with pytest.raises(ValueError, match="1 rows after 2"):
        together.act(observation(STEPS[0, 0]))


def test_actions_are_drawn_from_what_infer_gives(steve1, monkeypatch):
    policy = policies.load(steve1, temperature=0.5, guidance=0)
    inference = policy.infer({"pov": VIDEO[0]})
    monkeypatch.setattr(policy, "_infer_rows", lambda _: [inference] * 1000)
    monkeypatch.setattr("policies.sampling.decode_action", lambda buttons, camera: camera)
    policy.reset(seed=0)
    share = np.mean(np.equal(policy.act_rows([]), inference.camera_logp.argmax()))
    assert share == pytest.approx(np.exp(inference.camera_logp.max()), abs=0.04)


@pytest.mark.filterwarnings("ignore:This cpu device has no")
@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precisions_stay_close(guided, precision):
    if precision == "int8" and isinstance(guided(), policies.GrootPolicy):
        with pytest.raises(ValueError, match="would change this network's actions"):
            guided(precision=precision)
        return
    exact, rough = (camera(guided(precision=x), VIDEO[0]) for x in ("float32", precision))
    assert 0 < np.abs(np.exp(exact) - np.exp(rough)).sum() / 2 < 0.15


def test_a_texts_goal_follows_the_seed_and_holds_for_the_episode(steve1):
    policy, goals = policies.load(steve1, text="dig"), []
    for seed in (1, 2, 1):
        policy.reset(seed=seed)
        policy.act(observation(VIDEO[0]))
        goals.append(policy.embedding)
        policy.act(observation(VIDEO[1]))
        np.testing.assert_array_equal(policy.embedding, goals[-1])
    assert np.array_equal(goals[0], goals[2]) and not np.allclose(goals[0], goals[1])


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ({}, "one of"),
        ({"text": "dig", "video": VIDEO}, "one of"),
        ({"text": " "}, "empty"),
        ({"text": "dig", "noise": [0, 0]}, "noise is 7 numbers"),
        ({"embedding": np.zeros(512)}, "embedding is 64 numbers"),
        ({"embedding": np.full(64, np.nan)}, "NaN"),
        ({"video": VIDEO / 255}, "uint8"),
        ({"video": VIDEO[0]}, r"\(frame, height"),
        ({"video": VIDEO[:0]}, "no frames"),
        ({"video": "absent.mp4"}, "no video file"),
        ({"video": __file__}, "is no video"),
    ],
)
def test_a_bad_prompt_is_refused_and_the_last_one_stays(steve1, prompt, cause):
    policy = policies.load(steve1)
    policy.set_prompt(embedding=np.ones(64))
    with pytest.raises(ValueError, match=cause):
        policy.set_prompt(**prompt)
    assert (policy.embedding == 1).all()


def test_groot_does_not_act_without_its_videos(groot):
    policy = policies.load(groot, guidance=1)
    with pytest.raises(ValueError, match="needs a reference video"):
        camera(policy, VIDEO[0])
    policy.set_prompt(video=VIDEO)
    with pytest.raises(ValueError, match="baseline="):
        camera(policy, VIDEO[0])


def test_a_files_first_or_last_frames_are_read_and_damage_is_refused(tmp_path):
    with VideoWriter(file := tmp_path / "référence 1.mp4") as writer:
        for frame in frames(40):
            writer.add(frame)
    whole = np.stack([*read_frames(file)])
    for most in (1, 16, 50):
        np.testing.assert_array_equal(video_frames(file, most, np.copy), whole[:most])
        np.testing.assert_array_equal(video_frames(str(file), most, np.copy, True), whole[-most:])
    content = file.read_bytes()
    middle = content.index(b"mdat") + 2000
    file.write_bytes(content[:middle] + bytes(4000) + content[middle + 4000 :])
    with pytest.raises(ValueError, match="damaged"):
        video_frames(file, 50, np.copy)
