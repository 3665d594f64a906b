"""ATEC's task: a stand-in for `gym_rescue` over the real `unrealcv`, and the loopback server."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from crossview.commands.goal_flags import GoalFlags
from envwrappers import EngineCrashed, EngineUnavailable, Goal, GoalNotFound, Interaction
from envwrappers.unreal import RescueCase, RescueGoals
from policies.prompting import PromptSettings, Segmenter
from tests.envwrappers.unreal.harness import CASE, CLUE_RGB, STAND_INS
from tests.envwrappers.unreal.server import PLAYER, SKY_RGB
from tests.policies.prompting.harness import NOTHING, MarksAsMask, molmo_server, point

SMALL = (64, 48)


@pytest.fixture(scope="module")
def shared_env(shared_game):
    with shared_game.rescue(resolution=SMALL, render_resolution=SMALL, target_mask=True) as env:
        yield env


def ending(step):
    _, reward, terminated, truncated, info = step
    return reward, terminated, truncated, info["success"], info["failure"], info["score"]


def test_reset_sets_the_case_up_in_the_evaluations_order(env, server):
    _, info = env.reset(seed=0)
    assert info["pose"] == {"x": 1100, "y": 0, "z": 100, "pitch": 0, "yaw": 40}
    assert server.actors["stretcher"].location == [3000, 0, 100]
    assert server.actors["ambulance"].location == [3400, 50, 90]
    last = server.commands.index("vbp victim set_app 4")
    assert server.commands[last + 1 : last + 4] == [
        f"vbp {PLAYER} set_move 0.0 0.0",
        f"vbp {PLAYER} set_cam 20 0 0 0 0 0",
        f"vbp {PLAYER} set_standup",
    ]


def test_the_first_frame_shows_the_actors_in_their_places(env):
    for case, victims_x_metres in [(1, 77), (0, 12)]:
        pov = env.reset(options={"case": case})[0]["pov"]
        assert pov[-1, 0].tolist() == [0, victims_x_metres, 0]
        assert tuple(pov[0, 0]) == SKY_RGB


def test_the_seed_picks_the_case_and_its_map_loads_in_the_same_game(env, server):
    worker = env.unwrapped.engine_pid
    assert env.reset(seed=5)[1]["case"] == 1
    assert "vset /action/game/level Dock" in server.commands
    assert "vget /unrealcv/commands" not in server.commands  # Every new connection asks this.
    assert env.unwrapped.engine_pid == worker


def test_the_clue_is_offered_and_is_not_the_goal(env):
    obs, info = env.reset(seed=0)
    assert info["clue_text"] == "A man lies by the café."
    assert info["clue_image"].shape == obs["pov"].shape
    assert (info["clue_image"] == CLUE_RGB).all()
    assert not obs["goal_view"].any()
    assert obs["interaction"] == Interaction.NONE
    _, info = env.reset(options={"case": 2})
    assert info["clue_text"] == ""
    assert "clue_image" not in info


def test_the_goal_is_the_victim_in_the_clue_and_then_the_stretcher(env, server, monkeypatch):
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    with molmo_server(monkeypatch) as molmo:
        molmo.answers = [point(25, 50), NOTHING, point(50, 25), point(75, 75)]
        models = PromptSettings(molmo_url=molmo.url)
        rescue = GoalFlags(task_prompt=True, renew_every=1, models=models).wrap(env)
        seen = [rescue.reset(seed=0)[0]]
        server.actors["victim"].location[0] = 1100.0  # Later frames then have another colour.
        seen += [rescue.step(action)[0] for action in ({}, {"attack": 1}, {})]
    questions = [chat.question.removeprefix("pinpoint the ") for chat in molmo.chats]
    assert questions == ["person lying on the ground", *["stretcher"] * 3]
    assert [obs["interaction"] for obs in seen] == [Interaction.HUNT] * 2 + [Interaction.USE] * 2
    marked = [np.argwhere(obs["goal_mask"]).tolist() for obs in seen]
    assert marked == [[[24, 16]], [[24, 16]], [[12, 32]], [[36, 48]]]
    assert (seen[1]["goal_view"] == CLUE_RGB).all()
    # The stretcher was out of sight at the pick-up, so the first frame stood in.
    assert (seen[0]["pov"] != seen[3]["pov"]).any()
    np.testing.assert_array_equal(seen[2]["goal_view"], seen[0]["pov"])
    np.testing.assert_array_equal(seen[3]["goal_view"], seen[3]["pov"])


def test_a_victim_missed_in_the_clue_is_looked_for_and_is_no_goal_once_carried(env):
    def from_text(image, text, interaction):
        if (image == CLUE_RGB).all() or text == "the stretcher":
            raise GoalNotFound(text)
        return Goal(image, np.ones(image.shape[:2]), interaction)

    rescue = RescueGoals(env, from_text, every=1)
    obs, _ = rescue.reset(seed=0)
    np.testing.assert_array_equal(obs["goal_view"], obs["pov"])
    assert rescue.step({})[4]["goal_found"]
    obs, *_, info = rescue.step({"attack": 1})
    assert info["goal_problem"] == "the stretcher" and not obs["goal_mask"].any()


def test_a_delivery_scores_one_and_only_terminates(env, server):
    picked_up = env.step({"attack": 1})
    server.player.location = [2850.0, 0.0, 100.0]
    assert ending(env.step({})) == (0, False, False, False, None, 0.5)
    assert ending(env.step({"use": 1})) == (0.5, True, False, True, None, 1)
    # Read last, since the engine has one info dict for all its steps.
    assert ending(picked_up) == (0.5, False, False, False, None, 0.5)
    assert picked_up[4]["carrying"] is True
    assert env.reset(seed=0)[1]["score"] == 0


def test_a_drop_elsewhere_ends_at_half(env):
    env.step({"attack": 1})
    assert ending(env.step({"use": 1})) == (0, True, False, False, "dropped", 0.5)


def test_running_out_of_wall_clock_time_truncates(env):
    env.reset(options={"case": 2})
    assert ending(env.step({})) == (0, False, True, False, "timeout", 0)


def test_a_stray_use_opens_doors_and_drops_nothing(env, server):
    actions = [{"use": 1}, {"use": 1, "attack": 1}, {"use": 1}, {"attack": 1}, {"drop": 1}]
    assert not any(env.step(action)[2] for action in actions)
    assert server.carried
    assert not server.sent("drop_body")
    assert server.sent("set_open_door") == [(1,)] * 3


def test_the_character_is_still_while_the_engine_sleeps_before_a_carry(env, server):
    env.step({"attack": 1, "forward": 1})
    assert server.sent("set_move") == [(0, 100), (0, 0), (0, 0)]


def test_the_swing_of_a_pick_up_is_not_undone(env):
    env.step({"attack": 1, "camera": [0, 2]})
    assert env.step({})[4]["pose"]["yaw"] == -70


def test_the_mask_follows_the_victims_new_colour_and_then_the_stretcher(env, server):
    colours = set()
    for seed in (0, 4, 0):
        mask = env.reset(seed=seed)[1]["target_mask"]
        colours.add(server.actors["victim"].colour)
        assert mask.mean(axis=0).tolist() == [1] * 16 + [0] * 48
    assert len(colours) == 2
    mask = env.step({"attack": 1})[4]["target_mask"]
    assert mask.mean(axis=0).tolist() == [0] * 48 + [1] * 16


@pytest.mark.parametrize("case", [4, -1, 1.0, True, "0"])
def test_a_bad_case_number_is_refused(env, case):
    with pytest.raises(ValueError, match="from 0 to 3"):
        env.reset(options={"case": case})


def test_a_map_without_settings_is_named(env):
    with pytest.raises(ValueError, match="UnrealRescue-Nowhere has no settings file"):
        env.reset(options={"case": 3})


def test_an_unanswered_question_about_the_victim_is_a_crash(env, server):
    server.faults = {"is_picked": "error Can not find object"}
    with pytest.raises(EngineCrashed, match="whether the victim is being carried"):
        env.step({})


def test_atecs_own_settings(game, server):
    with game.rescue(cases=[RescueCase(**CASE)], mapping="paper", guard_drop=False) as env:
        assert env.reset(seed=0)[0]["pov"].shape == (360, 640, 3)
        assert "Width=640\nHeight=480" in server.ini_file.read_text()
        assert ending(env.step({"use": 1})) == (0, True, False, False, "dropped", 0)


def test_missing_parts_are_reported_at_once(game, tmp_path):
    with pytest.raises(EngineUnavailable, match="gym_rescue not installed"):
        game.rescue(checkout=None)
    with pytest.raises(EngineUnavailable, match="has no gym_rescue folder"):
        game.rescue(checkout=tmp_path)
    with pytest.raises(ValueError, match=r"ref_image/gone\.png is missing"):
        game.rescue(cases=[RescueCase(**{**CASE, "reference_image_path": ["gone.png"]})])


def test_engines_that_the_caller_made(game, server, engines_python, tmp_path):
    for package in ("gym", "gym_notices", "gym_unrealcv", "unrealcv"):  # All pure Python.
        [source] = engines_python.parents[1].glob(f"lib/*/site-packages/{package}")
        (tmp_path / package).symlink_to(source)
    server.faults = {"set_crouch": "freeze"}
    environment = {
        "PYTHONPATH": f"{STAND_INS / 'patches'}:{tmp_path}",
        "LOOPBACK_GAME_PORT": str(server.port),
        "UnrealEnv": str(game.folder),
    }
    done = subprocess.run(
        [sys.executable, STAND_INS / "own_engine.py", game.folder / "cases.jsonl"],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))
    assert seen["zoo"] == [[False, False, None, None], [False, True, "timeout", None]]
    assert seen["rescue"] == [[False, False, None, 0.5], [True, False, "dropped", 0.5]]
    assert "ValueError" in seen["discrete"]
    assert "set the four poses" in seen["unposed"]
    assert "your engine is UnrealRescue-Yard" in seen["other_map"]
    assert "during step: TimeoutError: no answer in 2 s" in seen["frozen"]
