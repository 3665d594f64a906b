import shutil
from pathlib import Path

import numpy as np
import pytest
import vizdoom

from envwrappers import Goal
from envwrappers.doom import DoomEnv

CONFIG = "doom_scenario_path = my level.wad\nliving_reward = -2\nepisode_timeout = 35\n"


@pytest.fixture
def config(tmp_path):
    folder = tmp_path / "Größe with spaces"
    folder.mkdir()
    shutil.copy(Path(vizdoom.scenarios_path) / "basic.wad", folder / "my level.wad")
    return folder / "my config.cfg"


def play(env, choose, seed=0):
    obs, info = env.reset(seed=seed)
    rewards = []
    while True:
        obs, reward, terminated, truncated, info = env.step(choose())
        rewards.append(reward)
        assert env.observation_space.contains(obs) and obs["pov"].any()
        if terminated or truncated:
            return terminated, truncated, info, rewards


def test_killing_the_monster_in_basic_is_a_success():
    with DoomEnv(scenario="basic") as env:

        def aim_and_shoot():
            columns = np.nonzero(env.object_mask("Cacodemon"))[1]
            offset = columns.mean() - 320 if columns.size else 0
            return {"camera": [0, offset / 10], "attack": abs(offset) < 5}

        terminated, truncated, info, rewards = play(env, aim_and_shoot)
        assert (terminated, truncated, info["success"]) == (True, False, True)
        assert max(rewards) > 90

        obs, _ = env.reset(seed=1)
        assert obs["interaction"] == 0 and not obs["goal_view"].any()
        env.set_goal(Goal(obs["pov"], env.object_mask("Cacodemon"), "hunt"))
        assert env.step({})[0]["goal_mask"].any()


def test_a_miss_is_no_success_even_when_living_is_rewarded(config):
    config.write_text("doom_scenario_path = predict_position.wad\nliving_reward = 0.001")
    with DoomEnv(scenario=config, resolution=(256, 144), step_limit=300) as env:
        terminated, _, info, _ = play(env, lambda: {"camera": [10, 0], "attack": env.steps > 12})
    assert (terminated, info["success"]) == (True, False)


def test_death_terminates():
    with DoomEnv(scenario="health_gathering", resolution=(256, 144)) as env:
        terminated, truncated, info, _ = play(env, dict)
    assert (terminated, truncated, info["failure"]) == (True, False, "death")


def test_seeds_choose_the_episode():
    with DoomEnv(scenario="basic") as env:
        first, other, again = (env.reset(seed=seed)[0]["pov"] for seed in (0, 1, 0))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    "content",
    [CONFIG.encode(), CONFIG.replace("\n", "\r\n").encode("utf-8-sig"), CONFIG.strip().encode()],
    ids=["clean", "saved on Windows", "no last newline"],
)
def test_a_users_config_keeps_its_rewards_and_time_limit(config, content, monkeypatch):
    config.write_bytes(content)
    monkeypatch.chdir(config.parent.parent)
    with DoomEnv(scenario=config.relative_to(config.parent.parent)) as env:
        monkeypatch.chdir("/")
        terminated, truncated, info, rewards = play(env, dict)
        assert env.object_mask("Cacodemon").any()
    assert (terminated, truncated, info["failure"]) == (False, True, "timeout")
    assert (len(rewards), sum(rewards)) == (20, -70)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"doom_scenario_path = other.wad", "other.wad, which does not exist"),
        (CONFIG.encode() + b"doom_map = map77", "no map MAP77"),
        (CONFIG.encode() + b"livng_reward = 1", "rejects a line"),
        (CONFIG.encode("utf-16"), "not UTF-8"),
        (b"\n", "is empty"),
        (b"#" * 1_000_001, "over the limit"),
    ],
    ids=["missing wad", "missing map", "typo", "utf-16", "empty", "huge"],
)
def test_a_bad_config_names_its_cause(config, content, cause):
    config.write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        DoomEnv(scenario=config)


def test_a_comment_in_another_encoding_changes_nothing(config):
    config.write_bytes(f"# café\n{CONFIG}\nepisode_timeout = 70".encode("cp1252"))
    assert DoomEnv(scenario=config).step_limit == 40


def test_a_truncated_wad_is_named(config):
    config.write_text(CONFIG)
    wad = config.with_name("my level.wad")
    wad.write_bytes(wad.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"my level\.wad is truncated"):
        DoomEnv(scenario=config)


def test_a_users_own_running_game_is_wrapped(config, monkeypatch):
    config.write_text(CONFIG)
    monkeypatch.chdir(config.parent)
    game = vizdoom.DoomGame()
    game.load_config(config.name)
    game.set_window_visible(False)
    game.init()
    with DoomEnv(engine=game) as env:
        assert sum(play(env, dict)[-1]) == -70
    assert not game.is_running() and game.get_episode_timeout() == 35


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"scenario": "basik"}, "stock scenarios are basic"),
        ({"task": "hunt_fenc"}, "hunt_fence"),
        ({"engine": vizdoom.DoomGame(), "scenario": "basic"}, "only one"),
        ({"viewpoint": "above"}, "opposite"),
        ({"mapping": "mine"}, "calibrated"),
        ({"resolution": (0, 5)}, "width, height"),
        ({"resolution": (10**6, 5)}, "over 4096"),
        ({"scenario": "basic", "target_mask": True}, "object_mask"),
        ({"step_limit": 0}, "step_limit"),
        ({"engine": "basic"}, "DoomGame"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        DoomEnv(**arguments)
