"""What reaches Minecraft's wire through MineStudio's Python layer, and what comes back."""

import os
import shlex

import numpy as np
import psutil
import pytest

from envwrappers import BUTTONS, EngineCrashed, EngineUnavailable
from envwrappers.minestudio import MineStudioEnv
from tests.envwrappers.minerl.malmo import SKY

pytestmark = pytest.mark.usefixtures("server")


@pytest.fixture(scope="module")
def world(make_env):
    with make_env() as env:
        yield env


def test_every_action_but_three_reaches_the_wire(world, server):
    world.reset(seed=0)
    rng = np.random.default_rng(0)
    for as_type in (bool, float, np.int64) * 10:
        pressed = {key: int(rng.integers(2)) for key in BUTTONS}
        camera = rng.uniform(-180, 180, 2)
        world.step({key: as_type(down) for key, down in pressed.items()} | {"camera": camera})
        heard = dict(server.game.steps[-1])
        assert [*map(float, heard.pop("camera").split())] == camera.tolist()
        assert heard.pop("voxels") == heard.pop("mobs") == "0,0,0,0,0,0"
        kept = pressed.keys() - {"ESC", "drop", "swapHands"}
        assert heard == {key: str(pressed[key]) for key in kept}


def test_each_reset_sends_its_seed_and_shows_the_whole_current_frame(world, server):
    for seed in (7, 0):
        obs, info = world.reset(seed=seed)
        assert server.game.seed == seed
        assert obs["pov"].shape == (360, 640, 3)
        assert (obs["pov"][0] == SKY).all()
        assert (obs["pov"][1:] == (20, 0, 1)).all()
        assert "prompt" not in info


def test_events_are_the_counters_that_rose_in_the_step(world, server):
    world.reset(seed=0)
    server.game.counters["mine_block"]["dirt"] += 1
    server.game.counters["custom"].update(open_chest=1, walk_one_cm=20)
    assert world.step({})[4]["events"] == [
        {"event": "mine_block", "object": "dirt"},
        {"event": "open_chest", "object": None},
    ]
    assert world.step({})[4]["events"] == []


@pytest.mark.parametrize(("health", "cause"), [(20.0, "game_over"), (0.0, "death")])
def test_the_games_end_is_termination_alone_and_has_a_cause(world, server, health, cause):
    world.reset(seed=0)
    server.game.done, server.game.health = True, health
    _, _, terminated, truncated, info = world.step({})
    assert (terminated, truncated, info["failure"]) == (True, False, cause)


@pytest.mark.parametrize(
    ("fault", "cause"), [("hang_up", "closed its connection"), ("empty_frame", "empty frame")]
)
def test_a_game_that_fails_mid_episode_raises_and_restarts(world, server, fault, cause):
    world.reset(seed=0)
    worker = world.unwrapped.engine_pid
    server.fault = fault
    with pytest.raises(EngineCrashed, match=f"during step: .*{cause}"):
        world.step({})
    assert not psutil.pid_exists(worker)
    server.mend()
    world.reset(seed=1)
    assert (world.step({})[0]["pov"][1:] == (21, 0, 1)).all()


def test_a_game_that_never_answers_passes_its_deadline(make_env, server):
    server.fault = "silence"
    with make_env(reset_deadline_s=1) as env, pytest.raises(EngineCrashed, match="no answer in 1"):
        env.reset(seed=0)


def test_a_missing_game_is_named_at_once_with_its_download(make_env, tmp_path):
    folder = tmp_path / "my games; rm"
    with pytest.raises(EngineUnavailable, match=r"mcprec-6\.13\.jar is missing") as raised:
        make_env(game_folder=folder)
    command = shlex.split(str(raised.value).splitlines()[-1])
    assert command[:2] == [f"MINESTUDIO_DIR={folder}", str(make_env.keywords["python"])]
    assert not folder.exists()


def test_the_diagnosis_finds_a_whole_install(make_env, monkeypatch):
    monkeypatch.setenv("MINESTUDIO_DIR", os.path.relpath(make_env.keywords["game_folder"]))
    findings = MineStudioEnv.diagnose(make_env.keywords["python"])
    needs = ["interpreter", "package", "game", "Java 8", "xvfb-run"]
    assert [each.need for each in findings if each.met] == needs


def test_an_unknown_task_lists_the_twelve():
    with pytest.raises(ValueError, match=r"hunt_fence.*place_door"):
        MineStudioEnv("hunt")
