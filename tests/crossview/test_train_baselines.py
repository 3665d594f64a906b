"""``crossview train bc`` and ``gail``, in real Doom on tiny budgets."""

import json
import shutil
from pathlib import Path

import pytest

import policies
from crossview.cli import main
from crossview.commands.train_flags import RecordedGame
from crossview.playing import Game
from envwrappers.demos import Demo
from tests.policies.tuning.harness import interrupt_second_round, save_tiny_vpt

GAIL_FLAGS = (
    "--steps 36 --envs 1 --rollout-steps 12 --rollouts-per-round 1 --episode-steps 8 "
    "--cloning-updates 2"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my demos")
    flags = "--task mine_coal --episodes 1 --resolution 64 36 --step-limit 20"
    main(["record", *flags.split(), "--out", str(folder)])
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_vpt(tmp_path_factory.mktemp("base"))


def train(method, folder, flags, out, base):
    main(["train", method, str(folder), *flags.split(), "--out", str(out), "--base", str(base)])
    return policies.load(out)


def test_bc(folder, base, tmp_path, capsys):
    policy = train("bc", folder, "--epochs 1", tmp_path, base)
    assert type(policy) is policies.BCPolicy and policy.details["training"]["epochs"] == 1
    assert f"Saved {tmp_path / 'policy'}" in capsys.readouterr().out


def test_gail_plays_the_recorded_task_and_resumes_to_the_same_weights(
    folder, base, tmp_path, monkeypatch
):
    interrupt_second_round(monkeypatch)
    with pytest.raises(SystemExit, match="130"):
        train("gail", folder, GAIL_FLAGS, tmp_path / "a", base)
    assert json.loads((tmp_path / "a/log.jsonl").read_text())["steps"] == 12
    resumed, unbroken = (train("gail", folder, GAIL_FLAGS, tmp_path / x, base) for x in "ab")
    assert resumed.checkpoint_sha256 == unbroken.checkpoint_sha256
    assert resumed.details["training"]["task"] == "mine_coal"
    with pytest.raises(SystemExit, match="task was mine_coal, not tool_fire"):
        train("gail", folder, f"{GAIL_FLAGS} --task tool_fire", tmp_path / "a", base)
    with pytest.raises(SystemExit, match="viewpoint"):
        train("gail", folder, f"{GAIL_FLAGS} --env-options viewpoint=first", tmp_path / "a", base)


def test_a_game_that_is_unnamed_or_mistyped_leaves_no_run_behind(folder, base, tmp_path):
    foreign = shutil.copytree(folder, tmp_path / "x", ignore=shutil.ignore_patterns("*.json"))
    with pytest.raises(SystemExit, match="Give --env and --task"):
        train("gail", foreign, "", tmp_path / "run", base)
    with pytest.raises(SystemExit, match="Unknown task 'mine'"):
        train("gail", foreign, "--env doom --task mine", tmp_path / "run", base)
    assert not (tmp_path / "run").exists()


def recorded(task, **options):
    facts = {"engine": "doom", "task": task, "resolution": [8, 4], "engine_options": options}
    return Demo(task, Path(), Path(), facts)


def test_flags_win_over_recordings_which_must_agree_and_name_no_program():
    demos = [recorded(task, python="theirs") for task in ("find_cave", "mine_coal")]
    assert RecordedGame().of(demos[:1]) == Game("doom", "find_cave", (8, 4))
    assert RecordedGame("minetest", "c", (2, 1)).of(demos) == Game("minetest", "c", (2, 1))
    assert RecordedGame(env_options=("scenario=a",)).of(demos).task is None
    with pytest.raises(ValueError, match=r"task \(find_cave, mine_coal\). Choose with --task"):
        RecordedGame().of(demos)


def test_recordings_in_a_level_give_its_task_map_and_controls():
    game = RecordedGame().of([recorded("any", scenario="freedoom2", map="MAP07")])
    assert (game.task, game.env_options) == ("any", ("map=MAP07", "scenario=freedoom2"))
    game = RecordedGame().of([recorded("basic", controls="scenario")])
    assert (game.task, game.env_options) == (None, ("controls=scenario", "scenario=basic"))

    in_a_file = [recorded("hunt", scenario="my castle.cfg")]
    with pytest.raises(ValueError, match=r"Give --env-options 'scenario=my castle\.cfg'"):
        RecordedGame().of(in_a_file)
    assert RecordedGame(env_options=("scenario=moved.cfg",)).of(in_a_file).task == "hunt"
