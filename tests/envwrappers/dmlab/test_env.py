import functools
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from envwrappers import BUTTONS, EngineCrashed, EngineUnavailable
from envwrappers.camera import wrap_degrees
from envwrappers.dmlab import MAPPINGS, DMLabEnv
from tests.envwrappers.dmlab.harness import recorded_calls, running
from tests.envwrappers.dmlab.stand_in.deepmind_lab import Lab

SMALL = (32, 18)


@pytest.fixture
def make_env(tmp_path, engines_python):
    with running(tmp_path, engines_python) as make:
        yield functools.partial(make, resolution=SMALL)


@pytest.fixture
def sent_actions(tmp_path):
    return lambda: [call["action"] for call in recorded_calls(tmp_path, "step")]


def around_own_lab(observations=("RGB", "DEBUG.POS.TRANS", "DEBUG.POS.ROT"), fps="60", **options):
    config = {"width": "32", "height": "18", "fps": fps}
    lab = Lab("seekavoid_arena_01", list(observations), config)
    return gym.make("CrossView-DMLab-v0", engine=lab, resolution=SMALL, **options)


def turned(env, moves):
    """Return the (pitch, yaw) by which the engine's pose has changed after the camera moves."""
    start = env.reset(seed=0)[1]["pose"]
    for move in moves:
        end = env.step({"camera": move})[4]["pose"]
    return end["pitch"] - start["pitch"], wrap_degrees(end["yaw"] - start["yaw"])


def test_the_default_level_times_out_after_400_steps_of_three_frames(make_env, tmp_path):
    with make_env() as env:
        env.reset(seed=0)
        results = [env.step({}) for _ in range(400)]
    assert [result[2:4] for result in results] == [(False, False)] * 399 + [(False, True)]
    assert results[-1][4]["success"] is results[-1][4]["failure"] is None
    assert [result[0]["pov"][0, 0, 0] for result in results[:3]] == [3, 6, 9]
    (built,) = recorded_calls(tmp_path, "Lab")
    assert (built["level"], built["renderer"]) == ("seekavoid_arena_01", "software")
    assert built["config"] == {"width": "32", "height": "18", "fps": "60"}
    assert len(recorded_calls(tmp_path, "close")) == 1


def test_each_button_reaches_its_own_index_or_is_declared_dropped(make_env, sent_actions):
    expected = {
        "right": [0, 0, 1, 0, 0, 0, 0],
        "left": [0, 0, -1, 0, 0, 0, 0],
        "forward": [0, 0, 0, 1, 0, 0, 0],
        "back": [0, 0, 0, -1, 0, 0, 0],
        "attack": [0, 0, 0, 0, 1, 0, 0],
        "jump": [0, 0, 0, 0, 0, 1, 0],
        "sneak": [0, 0, 0, 0, 0, 0, 1],
    }
    with make_env() as env:
        env.reset(seed=0)
        for button in BUTTONS:
            env.step({button: 1})
        env.step({"forward": 1, "back": 1, "left": 1, "right": 1})
    assert sent_actions() == [*(expected.get(button, [0] * 7) for button in BUTTONS), [0] * 7]
    for mapping in MAPPINGS.values():
        kept = {button for button in BUTTONS if mapping.bindings[button].fidelity != "dropped"}
        assert kept == expected.keys()


def test_the_paper_mapping_sends_table_1s_factors_with_yaw_first(make_env, sent_actions):
    with make_env(mapping="paper") as env:
        env.reset(seed=0)
        env.step({"camera": [-50, 20]})
    assert sent_actions()[0][:2] == [95, -139]


def test_a_hundred_small_moves_turn_30_degrees_on_both_axes(make_env):
    with make_env() as env:
        assert turned(env, [[0.3, 0.3]] * 100) == pytest.approx((30, 30), abs=0.16)
        assert turned(env, [[-0.1, -0.1]] * 100) == pytest.approx((-10, -10), abs=0.16)


@pytest.mark.parametrize("fps", ["20", "60", "120"])
def test_random_moves_add_up_at_any_frame_rate(fps):
    for seed in range(5):
        moves = np.random.default_rng(seed).uniform([-2, -40], [2, 40], (60, 2))
        pitch, yaw = turned(around_own_lab(fps=fps), moves)
        assert pitch == pytest.approx(moves[:, 0].sum(), abs=0.16)
        assert wrap_degrees(yaw - moves[:, 1].sum()) == pytest.approx(0, abs=0.16)


def test_a_turn_beyond_the_range_is_finished_next_step_but_not_next_episode(make_env, sent_actions):
    with make_env() as env:
        assert turned(env, [[0, 175], [0, 0]])[1] == pytest.approx(175, abs=0.16)
        turned(env, [[0, 175]])
        assert turned(env, [[0, 0]]) == (0, 0)
        assert turned(env, [[0, 3610]])[1] == pytest.approx(10, abs=0.16)
    assert [action[0] for action in sent_actions()] == [512, 40, 512, 0, 32]


def test_an_early_end_terminates_and_says_that_its_frame_is_repeated(make_env):
    with make_env(level="ends_on_fire") as env:
        env.reset(seed=0)
        before, *_, info_before = env.step({"forward": 1})
        obs, reward, terminated, truncated, info = env.step({"attack": 1, "forward": 1})
    assert (reward, terminated, truncated) == (1.0, True, False)
    assert (info_before["repeated_frame"], info["repeated_frame"]) == (False, True)
    assert np.array_equal(obs["pov"], before["pov"])
    assert info["pose"] == info_before["pose"]


@pytest.mark.parametrize(
    ("options", "steps", "ending"),
    [
        ({"level": "ends_on_fire", "level_seconds": 1}, 20, (False, True)),
        ({"level": "ends_on_fire"}, 20, (False, True)),
        ({"level": "ends_on_fire", "config": {"fps": 20}}, 20, (False, True)),
        ({"level": "has_no_pose"}, 20, (False, True)),
        ({"config": {"episodeLengthSeconds": 0.12}}, 3, (False, True)),
    ],
)
def test_a_time_out_truncates_on_any_level(make_env, options, steps, ending):
    with make_env(**options) as env:
        env.reset(seed=0)
        endings = [env.step({})[2:4] for _ in range(steps)]
    assert endings == [(False, False)] * (steps - 1) + [ending]


def test_a_step_has_the_reward_of_all_its_frames_and_the_levels_events(make_env):
    with make_env() as env:
        env.reset(seed=0)
        _, reward, _, _, info = env.step({"attack": 1})
    ((name, (text, numbers)),) = info["level_events"]
    assert (reward, name, text, numbers.tolist()) == (3.0, "shot", "beam", [1.5])


def test_seeds_repeat_and_fit_a_c_int(make_env, tmp_path):
    with make_env() as env:
        poses = [env.unwrapped.reset(seed=s)[1]["pose"] for s in (np.int64(5), 5, 2**40 + 6)]
    assert poses[0] == poses[1] != poses[2]
    assert [call["seed"] for call in recorded_calls(tmp_path, "reset")] == [5, 5, 6]


def test_config_arrives_as_text(make_env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = {"fps": 20, "allowHoldOutLevels": True, "levelDirectory": Path("my levels")}
    with make_env(config=config, renderer="hardware") as env:
        env.reset(seed=0)
        env.step({})
    (built,) = recorded_calls(tmp_path, "Lab")
    assert built["renderer"] == "hardware"
    assert built["config"] == {
        "width": "32",
        "height": "18",
        "fps": "20",
        "allowHoldOutLevels": "true",
        "levelDirectory": str(tmp_path / "my levels"),
    }
    assert recorded_calls(tmp_path, "step")[0]["num_steps"] == 1


def test_a_levels_extra_actions_stay_neutral_and_in_range(make_env, sent_actions):
    with make_env(level="has_extra_actions") as env:
        env.reset(seed=0)
        env.step({"jump": 1})
    assert sent_actions() == [[0, 0, 0, 0, 0, 1, 0, 0, 1]]


def test_a_level_without_a_pose_still_runs(make_env):
    with make_env(level="has_no_pose") as env:
        assert "pose" not in env.reset(seed=0)[1]
        assert env.step({})[0]["pov"][0, 0, 0] == 3


def test_a_native_crash_is_reported_and_the_next_reset_starts_afresh(make_env):
    with make_env(level="crashes_on_fire") as env:
        first, _ = env.reset(seed=0)
        with pytest.raises(EngineCrashed, match=r"(?s)step.*status -11.*Received signal 11"):
            env.step({"attack": 1})
        assert np.array_equal(env.reset(seed=0)[0]["pov"], first["pov"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": "seekavoid_arena_1"}, "Cannot load level 'seekavoid_arena_1'"),
        ({"config": {"fps": 30}}, "At 30 frames per second"),
        ({"level": ""}, "level is a name"),
        ({"renderer": "gpu"}, "renderer is"),
        ({"config": ["fps"]}, "config is a dict"),
        ({"config": {"width": 84}}, "Give resolution"),
        ({"config": {"camera": [1, 2]}}, r"config\['camera'\]"),
        ({"config": {"episodeLengthSeconds": "long"}}, "time limit"),
        ({"level_seconds": 0}, "time limit"),
        ({"level": "lt_chasm", "engine": object()}, "has its own level"),
    ],
)
def test_bad_settings_are_named(make_env, options, message):
    with pytest.raises(ValueError, match=message), make_env(**options) as env:
        env.reset(seed=0)


@pytest.mark.parametrize("name", ["RGB_INTERLEAVED", "RGBD_INTERLEAVED", "RGB", "RGBD"])
def test_an_own_lab_may_observe_any_rgb_layout(name):
    env = around_own_lab([name])
    env.reset(seed=0)
    pov = env.step({})[0]["pov"]
    assert isinstance(env.unwrapped, DMLabEnv)
    assert (pov[..., 0] == 3).all()
    assert pov[:, 0, 2].tolist() == [255] * 9 + [0] * 9


def test_an_own_lab_without_an_image_is_refused():
    with pytest.raises(ValueError, match="Build the Lab with RGB_INTERLEAVED"):
        around_own_lab(["DEBUG.POS.ROT"]).reset(seed=0)


def test_an_own_lab_can_be_reset_after_close():
    env = around_own_lab()
    pose = env.reset(seed=0)[1]["pose"]
    env.close()
    assert env.reset(seed=0)[1]["pose"] == pose


def test_a_renderer_that_does_not_load_is_not_blamed_on_the_level(make_env):
    env = make_env(level="lacks_the_renderers_library")
    with env, pytest.raises(EngineUnavailable, match=r"software renderer.*libosmesa6"):
        env.reset(seed=0)


def test_an_absent_engine_is_reported_at_once_with_the_steps():
    steps = r"(?s)python3\.11 -m venv.*setuptools<81' dm-env.*7\.6\.1 > .*bzlmod=false.*use dmlab"
    with pytest.raises(EngineUnavailable, match=steps):
        gym.make("CrossView-DMLab-v0", python=sys.executable)
