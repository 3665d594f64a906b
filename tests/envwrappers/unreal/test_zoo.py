"""UnrealZoo's real Python layer, against the loopback server."""

import fcntl
import json
import os
import pickle
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from envwrappers import EngineCrashed, EngineUnavailable
from envwrappers.conformance import measure_turn
from envwrappers.unreal import UnrealEnv
from envwrappers.unreal.needs import find_binary
from tests.envwrappers.unreal.harness import BINARY
from tests.envwrappers.unreal.server import CAR, PLAYER, SKY_RGB
from tests.processes import wait_until, wait_until_gone

SMALL = (64, 48)
SUBURB = "SuburbNeighborhood_Day"


@pytest.fixture(scope="module")
def shared_env(shared_game):
    with shared_game.zoo(resolution=SMALL, target_mask=True) as env:
        yield env


def test_frames_are_rgb_and_upright(env):
    pov = env.step({})[0]["pov"]
    assert (pov[:24] == SKY_RGB).all()
    assert (pov[24:] == 0).all()


def test_a_seed_fixes_the_start_though_navigation_ignores_seeds(env):
    starts = [env.reset(seed=seed)[1]["pose"]["x"] for seed in (0, 5, 0, 2**40 + 5)]
    assert starts[0] == starts[2] != starts[1] == starts[3]


def test_an_episode_does_not_begin_facing_where_the_last_one_ended(env, server):
    start = env.reset(seed=0)[1]["pose"]
    server.player.rotation = [0.0, start["yaw"] + 75, 0.0]
    assert env.reset(seed=0)[1]["pose"] == start


def test_the_step_limit_is_the_registered_one(env):
    assert env.unwrapped.step_limit == 1000


@pytest.mark.parametrize(
    ("action", "call"),
    [
        ({}, "set_standup"),
        ({"jump": np.int64(1), "sneak": 1}, "set_jump"),
        ({"sneak": True}, "set_crouch"),
        ({"attack": 1, "use": 1, "left": 1, "drop": 1}, "set_standup"),
    ],
)
def test_buttons_reach_the_wire(env, server, action, call):
    env.step(action)
    calls = {command.split()[2] for command in server.commands if command.startswith("vbp")}
    assert calls == {"set_move", "set_cam", "get_hit", call}
    assert set(server.sent("set_move")) == {(0, 0)}


def test_pitch_adds_up_is_held_and_is_positive_up_on_the_wire(env, server):
    poses = [env.step({"camera": [pitch, 0]})[4]["pose"] for pitch in (10, 2.5, 0, -170)]
    assert [call[3:] for call in server.sent("set_cam")] == [
        (0, pitch, 0) for pitch in (-10, -12.5, -12.5, 90)
    ]
    assert [pose["pitch"] for pose in poses] == [10, 12.5, 12.5, -90]
    assert env.reset(seed=0)[1]["pose"]["pitch"] == 0


def test_a_turn_has_stopped_before_the_frame_is_taken(env, server):
    env.step({"camera": [0, -3.13]})
    assert server.commands[:2] == [
        f"vbp {PLAYER} set_move -20.0 0.0",
        f"vbp {PLAYER} set_move 0.0 0.0",
    ]
    assert server.player.angular == 0


@pytest.mark.parametrize("games_gain", [3.13, 2.4])
def test_the_pose_keeps_turns_true_even_with_the_gain_off(env, server, games_gain):
    server.turn_gain = games_gain
    assert measure_turn(env, steps=4, degrees=10) == pytest.approx(40, abs=3)
    assert max(abs(angular) for angular, _ in server.sent("set_move")) == 30


def test_a_walk_stops_by_itself_when_the_next_step_is_late(env, server):
    env.step({"back": 1})
    server.wait_until(lambda: server.player.velocity == 0)
    assert server.sent("set_move") == [(0, -100), (0, -100), (0, 0)]


def test_step_seconds_covers_the_time_that_the_agent_took(env, server):
    before = time.monotonic()
    env.step({"forward": 1})
    thinking_from = time.monotonic()
    server.wait_until(lambda: server.player.velocity == 0)
    thought_s = time.monotonic() - thinking_from
    step_seconds = env.step({})[4]["step_seconds"]
    assert thought_s + 0.05 <= step_seconds <= time.monotonic() - before


def test_the_mask_is_the_targets_colour_within_three(env, server):
    server.masked = CAR
    mask = env.step({})[4]["target_mask"]
    assert mask.shape == (48, 64)
    assert mask[:, :16].all()
    assert not mask[:, 16:].any()


def test_arriving_is_success_and_falling_is_failure(env, server):
    server.player.location, server.player.rotation = [89900.0, 0.0, 100.0], [0.0, 0.0, 0.0]
    _, reward, terminated, truncated, info = env.step({})
    assert (reward, terminated, truncated, info["success"]) == (100, True, False, True)
    env.reset(seed=0)
    server.player.location[2] = -500.0
    *_, terminated, truncated, info = env.step({})
    assert (terminated, truncated, info["success"], info["failure"]) == (True, False, False, "fell")


def test_paper_mapping_is_table_1_with_pitch_masked(game, server):
    with game.zoo(mapping="paper", resolution=SMALL, hold_s=60) as env:
        env.reset(seed=0)
        server.commands.clear()
        env.step({"forward": 1, "camera": np.float32([20, 7.5])})
        info = env.step({"back": 1, "camera": [20, -90]})[4]
        # No stop comes between steps that arrive in time.
        assert server.sent("set_move") == [(7.5, 100)] * 2 + [(-30, -100)] * 2
        assert [call[3:] for call in server.sent("set_cam")] == [(0, 0, 0)] * 2
        assert info["pose"]["pitch"] == 0
        env.reset(seed=0)
        assert (server.player.angular, server.player.velocity) == (0, 0)


def test_the_binary_runs_from_the_first_reset_until_close(game):
    (game.folder / "launched").unlink(missing_ok=True)
    with pickle.loads(pickle.dumps(game.zoo))(resolution=SMALL, turn_gain=6.26) as env:
        assert not (game.folder / "launched").exists()
        env.reset(seed=0)
        env.step({"camera": [0, 3.13]})
        assert (10, 0) in game.server.sent("set_move")
        wait_until((game.folder / "launched").exists, "the binary has started")
        pid, arguments = game.launched()
        assert arguments == [SUBURB, "-RenderOffScreen"]
        binary = psutil.Process(pid)
    wait_until_gone([binary])


def test_none_of_the_68790_ids_reaches_gyms_registry(game, tmp_path):
    script = tmp_path / "registry.py"
    script.write_text(
        "import gym, runpy, sys\n"
        "spec = runpy.run_path(sys.argv[1])['_zoo_spec']('UnrealTrack-Venice-MixedColor-v3')\n"
        "ids = [each.id for each in gym.envs.registry.all() if 'Unreal' in each.id]\n"
        "print(spec['kwargs']['env_file'], spec['kwargs']['reset_type'], len(ids))\n"
    )
    said = subprocess.check_output([game.python, script, UnrealEnv.driver_file], timeout=60)
    assert said.split()[-3:] == [b"Track/Venice.json", b"3", b"0"]


def test_tracking_gets_a_wandering_target(game, server):
    with game.zoo(zoo_id=f"UnrealTrack-{SUBURB}-MixedColor-v0", resolution=SMALL) as env:
        env.reset(seed=0)
        obs, reward, *_, info = env.step({"forward": 1})
        assert (env.unwrapped.step_limit, info["success"]) == (500, None)
    assert server.sent("nav_random", to="player_EP0_1") == [(1000, 1)]
    assert not server.sent("set_move", to="player_EP0_1")
    assert reward == pytest.approx(1, abs=0.5)  # It starts at the ideal distance, facing it.
    assert obs["pov"].shape == (48, 64, 3)


def test_zoos_own_rescue_ends_on_reaching_the_victim(game, server, engines_python):
    [settings] = engines_python.parents[1].glob(f"lib/*/*/gym_unrealcv/*/*/Track/{SUBURB}.json")
    zoo_id = f"UnrealRescue-{SUBURB}-MixedColor-v0"
    with game.zoo(zoo_id=zoo_id, zoo_settings=settings, resolution=SMALL) as env:
        env.reset(seed=0)
        assert "/lit" in server.commands[-1]  # Taken again, now that the victim is there.
        assert (
            server.actors["injured_person"].location
            in json.loads(settings.read_text())["safe_start"]
        )
        server.player.location = list(server.actors["injured_person"].location)
        steps = [env.step({}) for _ in range(6)]
    assert [(step[2], step[4]["success"]) for step in steps] == [(False, False)] * 5 + [
        (True, True)
    ]


@pytest.mark.parametrize(("task", "met"), [("Rendezvous", True), ("Agent", False)])
def test_21_steps_in_company_end_only_a_rendezvous(game, server, engines_python, task, met):
    [settings] = engines_python.parents[1].glob(f"lib/*/*/gym_unrealcv/*/*/Track/{SUBURB}.json")
    zoo_id = f"Unreal{task}-{SUBURB}-MixedColor-v0"
    with game.zoo(zoo_id=zoo_id, zoo_settings=settings, resolution=SMALL) as env:
        env.reset(seed=0)
        x, y, z = server.player.location
        server.actors["player_EP0_1"].location = [x + 390, y, z]
        steps = [env.step({}) for _ in range(21)]
    # Nothing judges the other task.
    outcomes = [(False, False)] * 20 + [(True, True)] if met else [(False, None)] * 21
    assert [(step[2], step[4]["success"]) for step in steps] == outcomes


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"/lit": "freeze"}, "no answer in 1 s"),
        ({"/lit": "hang up"}, "no answer in 1 s"),
        ({"/lit": "error Invalid sensor id"}, "TypeError"),
        ({"set_move": "error Can not find object"}, "Can not find object"),
    ],
)
def test_a_failed_game_raises_and_the_next_reset_starts_afresh(game, server, fault, cause):
    deadline_s = 1 if "no answer" in cause else 30
    with game.zoo(resolution=SMALL, step_deadline_s=deadline_s) as env:
        env.reset(seed=0)
        server.faults = fault
        with pytest.raises(EngineCrashed, match=f"during step: .*{cause}"):
            env.step({})
        server.faults = {}
        assert (env.reset(seed=0)[0]["pov"][0] == SKY_RGB).all()


def test_a_game_that_drops_the_connection_at_once_is_a_crash(game, server, monkeypatch):
    monkeypatch.setattr(server, "verify_request", lambda *_: False)
    with game.zoo() as env, pytest.raises(EngineCrashed, match="during reset: ConnectionError"):
        env.reset()


@pytest.mark.parametrize(
    ("zoo_id", "error", "message"),
    [
        ("UnrealTrack-Atlantis-MixedColor-v0", ValueError, "map's name"),
        ("UnrealAgent-Venice-MixedColor-v0", ValueError, "Venice.json.*zoo_settings"),
        (
            "UnrealTrack-Old_Town-MixedColor-v0",
            EngineUnavailable,
            "not at /.*/UE5_ExampleScene_Linux/",
        ),
    ],
)
def test_what_a_map_lacks_is_named(game, zoo_id, error, message):
    with game.zoo(zoo_id=zoo_id) as env, pytest.raises(error, match=message):
        env.reset()


def test_an_absent_package_or_binary_is_reported_at_once(game, tmp_path, monkeypatch):
    with pytest.raises(EngineUnavailable, match="pip install --no-deps gym-unrealcv"):
        UnrealEnv(games=game.folder)
    monkeypatch.setenv("UnrealEnv", str(tmp_path))
    with pytest.raises(EngineUnavailable, match="export UnrealEnv="):
        UnrealEnv(python=game.python)
    monkeypatch.setenv("UnrealEnv", str(game.folder))
    findings = [(finding.need, finding.met) for finding in UnrealEnv.diagnose(game.python)]
    assert findings == [("interpreter", True), ("package", True), ("binary", True)]


def test_a_package_that_unrealzoo_does_not_know_is_refused_with_the_right_path(tmp_path):
    binary = tmp_path / "UnrealZoo_UE5_7/Linux/Zoo/Binaries/Linux/Zoo"
    binary.parent.mkdir(parents=True)
    binary.touch(0o755)
    finding = find_binary(tmp_path)
    assert not finding.met and str(tmp_path / BINARY) in finding.detail


def test_a_launch_waits_while_another_holds_the_games_folder(game):
    folder = os.open(game.folder, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with game.zoo(resolution=SMALL) as env, ThreadPoolExecutor(1) as pool:
        try:
            opening = pool.submit(env.reset, seed=0)
            waiting = rf"-> FLOCK .*:{os.fstat(folder).st_ino} "
            wait_until(lambda: re.search(waiting, Path("/proc/locks").read_text()), "it waits")
            assert not opening.done()
        finally:
            os.close(folder)
        assert opening.result()[1]["seed"] == 0


def test_the_fix_mends_a_binary_that_lost_its_permissions(tmp_path):
    binary = tmp_path / "my games" / BINARY
    binary.parent.mkdir(parents=True)
    binary.touch()
    finding = find_binary(tmp_path / "my games")
    assert not finding.met
    command = finding.fix.rpartition(": ")[2]
    environment = {"UnrealEnv": str(tmp_path / "my games"), "PATH": os.defpath}
    subprocess.run(["sh", "-c", command], env=environment, check=True)
    assert find_binary(tmp_path / "my games").met


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"zoo_id": f"UnrealTrack-{SUBURB}-DiscreteColor-v0"}, "MixedColor"),
        ({"zoo_id": "UnrealRescue-Yard"}, "give cases"),
        ({"zoo_id": "x", "cases": "y"}, "do not go with"),
        ({"checkout": "atec"}, "needs cases"),
        ({"cases": []}, "at least one"),
        ({"turn_gain": float("nan")}, "turn_gain"),
        ({"hold_s": 0}, "hold_s"),
        ({"render_resolution": (640,)}, "width, height"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        UnrealEnv(**settings)
