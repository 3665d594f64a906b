"""Keys, frames, seeds and failures, through MineDojo's real Python layer."""

import numpy as np
import pytest

from envwrappers import BUTTONS, EngineCrashed
from envwrappers.minedojo import MAPPINGS, MineDojoEnv
from tests.envwrappers.minedojo.game import find, java_hash, serving
from tests.envwrappers.minedojo.harness import write_interpreter


@pytest.fixture(scope="module")
def shared(tmp_path_factory, engines_python):
    """One engine for the tests that leave it running, since MineDojo is slow to import."""
    with serving() as game:
        python = write_interpreter(tmp_path_factory.mktemp("engine") / "bin", engines_python, game)
        with MineDojoEnv(python=python, resolution=(32, 18)) as env:
            yield env, game


@pytest.fixture
def game(shared):
    _, game = shared
    game.respawn_ticks = 1
    for record in (game.missions, game.steps, game.script):
        record.clear()
    return game


@pytest.fixture
def env(shared, game):
    return shared[0]


def world_seeds(game):
    return [find(mission, "DefaultWorldGenerator").get("seed") for mission in game.missions]


def test_each_button_reaches_the_wire_alone_as_an_integer_or_is_declared_dropped(env, game):
    env.reset(seed=1)
    for button in BUTTONS:
        env.step({button: True})
    missing = {"ESC", "inventory", "swapHands"}
    for button, sent in zip(BUTTONS, game.steps, strict=True):
        assert sent == {
            **{key: "1" if key == button else "0" for key in set(BUTTONS) - missing},
            "camera": "0.0 0.0",
            "craft": "none",
            "craftNearby": "none",
            "smeltNearby": "none",
            "swapInventoryItems": "0 0",
        }
    for mapping in MAPPINGS.values():
        assert {key for key in BUTTONS if mapping.bindings[key].fidelity == "dropped"} == missing


def test_keys_combine_and_the_camera_is_not_binned(env, game):
    env.reset(seed=1)
    together = ("jump", "sprint", "sneak", "use", "attack", "forward")
    info = env.step({**dict.fromkeys(together, 1), "camera": [-0.3, 12.25]})[4]
    assert [game.steps[0][key] for key in (*together, "camera")] == [*"111111", "-0.3 12.25"]
    assert info["pose"] == {"x": 0.5, "y": 64.0, "z": 0.7, "pitch": -0.3, "yaw": -177.75}


def test_random_camera_moves_arrive_exactly(env, game):
    moves = np.random.default_rng(0).normal(size=(20, 2)) * np.logspace(-6, 1.5, 20)[:, None]
    env.reset(seed=1)
    for move in moves:
        env.step({"camera": move})
    assert [[*map(float, step["camera"].split())] for step in game.steps] == moves.tolist()


def test_the_frame_is_current_upright_and_of_the_size_asked_of_the_game(env, game):
    env.reset(seed=1)
    env.step({})
    pov = env.step({})[0]["pov"]
    assert [int(find(game.missions[0], side).text) for side in ("Width", "Height")] == [32, 18]
    assert (pov[..., 0] == 2).all()
    assert pov[:, 0, 2].tolist() == [255] * 9 + [0] * 9


def test_a_seed_generates_its_world_in_the_same_game_and_no_seed_resets_fast(env, game):
    env.reset(seed=7)
    pid = env.engine_pid
    infos = [env.reset()[1], env.reset(seed=8)[1], env.reset(seed=0)[1]]
    assert [info["new_world"] for info in infos] == [False, True, True]
    assert env.engine_pid == pid
    *seeds, zero = world_seeds(game)
    assert seeds == ["7", "8"]
    assert not zero.isdigit()
    assert java_hash(zero) == 0
    assert {find(m, "DefaultWorldGenerator").get("forceReset") for m in game.missions} == {"true"}
    assert game.chat()[:2] == ["/kill", "/spreadplayers ~ ~ 0 5000 false @p"]


def test_success_is_measured_from_the_new_world_not_from_an_earlier_fast_reset(env, game):
    env.reset(seed=1)
    game.then()
    game.then(items={"log": 5})
    assert env.reset()[1]["inventory"] == {"log": 5}
    assert not env.step({})[4]["success"]
    env.reset(seed=2)
    game.then(items={"log": 1})
    assert env.step({})[4]["success"]


@pytest.mark.parametrize("sign", [{"death_fired": True}, {"dead_ticks": 1}])
def test_death_ends_the_episode(env, game, sign):
    env.reset(seed=1)
    game.then(**sign)
    _, _, terminated, truncated, info = env.step({})
    assert (terminated, truncated, info["success"]) == (True, False, False)
    assert info["failure"] == "death"


def test_a_fast_resets_own_kill_does_not_reach_the_episode(env, game):
    game.respawn_ticks = 12
    env.reset(seed=1)
    assert env.reset()[1]["health"] == 20
    assert len(game.steps) == 13
    assert env.step({})[2:4] == (False, False)


def test_a_player_who_never_respawns_is_a_crash(env, game):
    game.respawn_ticks = 1000
    env.reset(seed=1)
    with pytest.raises(EngineCrashed, match=r"reset.*did not respawn"):
        env.reset()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("hung_up", "closed its connection"),
        ("mission_over", "abandoned the mission"),
        ("frame_lost", "ValueError"),
    ],
)
def test_a_failed_step_raises_and_the_next_reset_starts_afresh(env, game, fault, cause):
    env.reset(seed=1)
    game.then(**{fault: True})
    with pytest.raises(EngineCrashed, match=f"step.*{cause}"):
        env.step({})
    obs, info = env.reset()
    assert info["new_world"]
    assert world_seeds(game)[-1] == str(info["seed"])
    assert (obs["pov"][..., 0] == 0).all()


def test_a_failure_in_a_fast_resets_last_command_is_not_a_first_frame(env, game):
    env.reset(seed=1)
    for _ in range(4):
        game.then()
    game.then(hung_up=True)
    with pytest.raises(EngineCrashed, match=r"reset.*closed its connection"):
        env.reset()
    assert game.chat()[-1] == "/kill @e[type=item]"
