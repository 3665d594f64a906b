"""What reaches Minecraft's wire through MineRL's Python layer, and what comes back."""

import numpy as np
import psutil
import pytest

from envwrappers import BUTTONS, EngineCrashed
from envwrappers.minerl import BASALT_TASKS
from tests.envwrappers.minerl.harness import maker
from tests.envwrappers.minerl.malmo import SKY

pytestmark = pytest.mark.usefixtures("server")


@pytest.fixture(scope="module")
def survival(make_env):
    with make_env() as env:
        yield env


@pytest.fixture(scope="module")
def find_cave(make_env):
    with make_env(task="FindCave") as env:
        yield env


def test_every_action_reaches_the_wire_as_text_that_java_parses(find_cave, server):
    find_cave.reset(seed=0)
    rng = np.random.default_rng(0)
    for as_type in (bool, float, np.int64) * 10:
        pressed = {key: int(rng.integers(2)) for key in BUTTONS} | {"ESC": 0}
        camera = rng.uniform(-180, 180, 2)
        find_cave.step({key: as_type(down) for key, down in pressed.items()} | {"camera": camera})
        heard = dict(server.game.steps[-1])
        assert [*map(float, heard.pop("camera").split())] == camera.tolist()
        assert heard == {key: str(down) for key, down in pressed.items()}


def test_each_reset_sends_its_seed(find_cave, server):
    for seed in (7, np.int64(7), 0, None):
        _, info = find_cave.reset(seed=seed)
        assert server.game.seed == info["seed"]
        assert seed in (None, info["seed"])


def test_frames_are_current_upright_and_contiguous(survival):
    survival.reset(seed=0)
    for tick in (1, 2, 3):
        pov = survival.step({})[0]["pov"]
        assert pov.shape == (360, 640, 3)
        assert pov.flags.c_contiguous
        assert (pov[0] == SKY).all()
        assert (pov[1:] == (tick, 0, 1)).all()


def test_the_pose_follows_small_moves_and_wraps(survival):
    assert survival.reset(seed=0)[1]["pose"] == {"x": 0.5, "y": 64, "z": 0.5, "pitch": 0, "yaw": 0}
    for _ in range(100):
        pose = survival.step({"camera": [0.1, 0.3]})[4]["pose"]
    assert (pose["pitch"], pose["yaw"]) == pytest.approx((10, 30))
    assert survival.step({"camera": [0, 170]})[4]["pose"]["yaw"] == pytest.approx(-160)


def test_esc_ends_only_basalt_episodes(find_cave, survival, server):
    for env, ends in ((find_cave, True), (survival, False)):
        env.reset(seed=0)
        _, _, terminated, truncated, info = env.step({"ESC": 1})
        assert (terminated, truncated, info["failure"]) == (ends, False, None)
        assert info["success"] is None
        assert server.game.steps[-1]["ESC"] == "1"


@pytest.mark.parametrize(
    ("task", "milliseconds", "item"),
    [
        (BASALT_TASKS[1], 300_000, "water_bucket"),
        (BASALT_TASKS[2], 300_000, "oak_fence"),
        (BASALT_TASKS[3], 720_000, "stone_axe"),
    ],
)
def test_basalt_tasks_start_their_missions_with_esc_disabled(
    make_env, server, task, milliseconds, item
):
    with make_env(task=task, disable_esc=True) as env:
        env.reset(seed=0)
        assert f"MineRLBasalt{task}-v0" in server.game.mission
        assert f'timeLimitMs="{milliseconds}"' in server.game.mission
        assert item in server.game.items
        assert env.step({"ESC": 1})[2:4] == (False, False)
        assert server.game.steps[-1]["ESC"] == "0"
        assert env.unwrapped.mapping.bindings["ESC"].fidelity == "dropped"


def test_death_terminates_in_and_out_of_basalt(find_cave, survival, server):
    for env in (find_cave, survival):
        env.reset(seed=0)
        server.game.done = True
        _, _, terminated, truncated, info = env.step({})
        assert (terminated, truncated, info["failure"]) == (True, False, "death")


def test_the_diamond_shovel_is_a_success_and_the_diamond_is_not(make_env, server):
    with make_env(task="MineRLObtainDiamondShovel-v0") as env:
        env.reset(seed=0)
        server.game.items = ["iron_pickaxe", "diamond"]
        _, reward, terminated, _, info = env.step({})
        assert (reward, terminated, info["success"]) == (1280.0, False, False)
        server.game.items = ["diamond_shovel"]
        _, reward, terminated, _, info = env.step({})
        assert (reward, terminated, info["success"], info["failure"]) == (2048.0, True, True, None)


@pytest.mark.parametrize(
    ("dies", "ending"), [(False, (False, True, None)), (True, (True, False, "death"))]
)
def test_find_caves_3600th_step_is_its_last_whatever_came_before(
    tmp_path, engines_python, server, dies, ending
):
    make_env = maker(tmp_path, engines_python, server, MINERL_TEST_SMALL_FRAMES=1)
    with make_env(task="FindCave", resolution=(64, 64)) as env:
        env.reset(seed=0)
        env.step({})
        env.reset(seed=0)
        assert not any(any(env.step({})[2:4]) for _ in range(3599))
        server.game.done = dies
        _, _, terminated, truncated, info = env.step({})
    assert (terminated, truncated, info["failure"]) == ending


def test_treechop_drops_the_keys_it_lacks_and_is_won_by_64_logs(make_env, server):
    with make_env(task="MineRLTreechop-v0") as env:
        env.reset(seed=0)
        assert env.unwrapped.mapping.name == "calibrated"
        assert "<ObservationFromFullInventory" in server.game.mission  # Or 1.0 sends none.
        server.game.items = ["oak_log"] * 60 + ["birch_log"] * 3 + ["oak_sapling"]
        _, reward, terminated, _, info = env.step({"attack": 1, "hotbar.2": 1})
        assert (reward, terminated, info["success"]) == (63.0, False, False)
        assert server.game.steps[-1]["attack"] == "1"
        assert "hotbar.2" not in server.game.steps[-1]
        assert env.unwrapped.mapping.bindings["hotbar.2"].fidelity == "dropped"
        assert env.step({})[1] == 0
        server.game.items.append("spruce_log")
        _, reward, terminated, _, info = env.step({})
        assert (reward, terminated, info["success"], info["failure"]) == (1.0, True, True, None)
        env.reset(seed=0)
        server.game.items = ["oak_log"]
        assert env.step({})[1:3] == (1.0, False)


def test_navigate_is_refused_before_a_mission_starts(make_env, server):
    before = server.game
    with make_env(task="MineRLNavigate-v0") as env, pytest.raises(ValueError, match="compass"):
        env.reset(seed=0)
    assert server.game is before


def test_release_0_4_4_is_recognised_and_mapped(tmp_path, engines_python, server):
    make_env = maker(tmp_path, engines_python, server, MINERL_TEST_RELEASE="0.4.4")
    with make_env(task="MakeWaterfall") as env:
        with pytest.warns(UserWarning, match=r"MineRL 0\.4\.4"):
            obs, _ = env.reset(seed=0)
        assert obs["pov"].shape == (360, 640, 3)
        assert env.unwrapped.mapping.name == "0.4.4"
        env.step({"hotbar.2": 1, "use": 1, "inventory": 1, "camera": [1.5, -2]})
        released = dict.fromkeys(("attack", "back", "forward", "jump", "left", "right"), "0")
        rest = {"sneak": "0", "sprint": "0", "use": "1", "camera": "1.5 -2.0"}
        assert server.game.steps[-1] == {**released, **rest, "equip": "cobblestone"}
        env.step({"hotbar.9": 1})
        assert server.game.steps[-1]["equip"] == "none"
        assert env.step({"ESC": 1})[2:4] == (True, False)


def test_a_reset_waits_out_the_loading_screen(survival, server):
    server.loading_ticks = 3
    assert (survival.reset(seed=0)[0]["pov"][1:] == (3, 0, 1)).all()


@pytest.mark.parametrize(
    ("fault", "cause"), [("hang_up", "closed its connection"), ("empty_frame", "empty frame")]
)
def test_a_game_that_fails_mid_episode_raises_and_restarts(find_cave, server, fault, cause):
    find_cave.reset(seed=0)
    worker = find_cave.unwrapped.engine_pid
    server.fault = fault
    with pytest.raises(EngineCrashed, match=f"during step: .*{cause}"):
        find_cave.step({})
    assert not psutil.pid_exists(worker)
    server.mend()
    find_cave.reset(seed=1)
    assert (find_cave.step({})[0]["pov"][1:] == (1, 0, 1)).all()


def test_a_made_up_black_frame_is_not_handed_on(tmp_path, engines_python, server):
    server.fault = "empty_frame"
    env = maker(tmp_path, engines_python, server, MINERL_TEST_BLACKENS=1)()
    with env, pytest.raises(EngineCrashed, match=r"during reset: .*empty frame") as raised:
        env.reset(seed=0)
    assert "reshape" not in raised.value.log


def test_a_game_that_never_answers_passes_its_deadline(make_env, server):
    server.fault = "silence"
    with make_env(reset_deadline_s=1) as env:
        with pytest.raises(EngineCrashed, match="during reset: no answer in 1 s"):
            env.reset(seed=0)
        assert env.unwrapped.engine_pid is None


def test_an_unknown_id_lists_the_known_ones(make_env):
    with make_env(task="MineRLFly-v0") as env, pytest.raises(ValueError, match="MineRLTreechop"):
        env.reset(seed=0)
