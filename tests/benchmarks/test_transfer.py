"""The transfer benchmark: in real Minetest, and in the stand-ins for the other two engines."""

import json

import pytest

from benchmarks import transfer
from benchmarks.core.episode import Episode
from benchmarks.core.players import Player
from benchmarks.experiments.transfer import navigation_headlines
from policies import Rocket2Policy
from policies.prompting import Segmenter
from tests.envwrappers.dmlab import harness as dmlab
from tests.envwrappers.unreal import harness as unreal
from tests.policies.prompting.harness import MarksAsMask, molmo_server, point


def results_of(flags, out, *more):
    transfer.main([*flags.split(), "--out", str(out), *map(str, more)])
    return json.loads((out / "results.json").read_text())


def test_minetest_plays_only_the_conditions_that_the_folder_lacks(tmp_path):
    flags = "--task navigate_ocean --episodes 1 --step-limit 2 --policy nano"
    whole = results_of(flags, tmp_path)
    outcomes = [(each["condition"], each["steps"]) for each in whole["episodes"]]
    assert outcomes == [(name, 2) for name in ("nano", "decoy", "mask-only", "random")]
    journal = (tmp_path / "episodes.jsonl").read_text()
    assert len({json.loads(line)["identity"] for line in journal.splitlines()}) == 4
    assert results_of(f"{flags} --no-controls", tmp_path)["episodes"] == whole["episodes"][:1]
    assert results_of(f"{flags} --control decoy", tmp_path)["episodes"] == whole["episodes"][:2]
    assert (tmp_path / "episodes.jsonl").read_text() == journal


@pytest.mark.parametrize(("engine", "harness"), [("dmlab", dmlab), ("unreal", unreal)])
def test_engines_without_goals_get_them_from_words(
    engine, harness, tmp_path, engines_python, monkeypatch
):
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    with harness.running(tmp_path, engines_python) as make_env, molmo_server(monkeypatch) as molmo:
        monkeypatch.setenv("UnrealEnv", str(make_env.keywords.get("games")))
        molmo.answers = [point(50, 50)] * 2
        results = results_of(
            f"--env {engine} --policy nano --episodes 1 --step-limit 3 --renew-every 2",
            tmp_path / "out",
            *("--python", make_env.keywords["python"], "--molmo-url", molmo.url),
            *("--text", "the apple"),
        )
    assert [chat.question for chat in molmo.chats] == ["pinpoint the apple"] * 2
    assert list(results["findings"]["reward"]) == ["default, nano", "default, random"]
    assert results["findings"]["goal_searches"]["default"]["found"] == 2
    assert bool(results["scores"]["all tasks"]) == (engine == "unreal")


def test_only_intervals_that_do_not_overlap_are_called_clear():
    wins = {"dino": 30, "nano": 25, "random": 0}
    episodes = [
        Episode(name, task, n, task == "navigate_ocean" and n < won, steps=1, seconds=1)
        for name, won in wins.items()
        for task in ("navigate_ocean", "mine_coal")
        for n in range(50)
    ]
    assert navigation_headlines(episodes) == [
        "On the navigate tasks, dino wins 60% (46-72%).",
        "nano wins 50% (37-63%): dino is not clearly above.",
        "random wins 0% (0-7%): dino is clearly above.",
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task hunt_fence", "no task 'hunt_fence'"),
        ("--text apple", "no use for --text"),
        ("--env dmlab", "--text"),
        ("--env unreal --text man --interaction none", "needs an interaction"),
        ("--policy --no-controls", "nothing to run"),
        ("--policy --control decoy", "nothing to run"),
        ("--policy nanno", "no such file"),
    ],
)
def test_mistakes_are_named_before_any_episode(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        transfer.main([*flags.split(), "--out", str(tmp_path)])
    assert cause in f"{stop.value} {capsys.readouterr().err}"
    assert not (tmp_path / "episodes.jsonl").exists()


def test_a_checkpoints_settings_are_part_of_its_identity(tmp_path):
    folders = [str(tmp_path / name) for name in ("cold", "warm")]
    for temperature, folder in enumerate(folders):
        Rocket2Policy.load("nano", temperature=temperature).save(folder)
    cold, warm = map(Player, folders)
    assert cold.checkpoint_sha256 == warm.checkpoint_sha256 and cold.identity != warm.identity
