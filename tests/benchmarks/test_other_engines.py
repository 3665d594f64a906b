"""The benchmark's other engines, and the bridge's own benchmark."""

import html
import json
import re

import pytest

from benchmarks import bridge_overhead, interaction12
from crossview.cli import main
from envwrappers import Interaction
from policies import Rocket1Policy, Rocket2Policy
from policies.prompting import Segmenter
from tests.benchmarks.test_task_prompts import write_video
from tests.envwrappers.minestudio import harness as minestudio
from tests.envwrappers.minetest.playing import ROOMY_STEP_LIMIT
from tests.policies.prompted import tiny
from tests.policies.prompting.harness import NOTHING, MarksAsMask, molmo_server, point


def test_minetest_runs_for_real():
    settings = interaction12.Settings(
        "teacher",
        task=("interact_chest",),
        episodes=1,
        env="minetest",
        controls=False,
        step_limit=ROOMY_STEP_LIMIT,
    )
    report = interaction12.run(settings)
    assert [episode.success for episode in report.episodes] == [True]
    assert "Minetest counterparts" in report.caveat


def test_minestudio_plays_from_its_text_prompts(tmp_path, engines_python, monkeypatch):
    interactions, act = [], Rocket2Policy.act

    def watched_act(policy, obs, **options):
        interactions.append(Interaction(obs["interaction"]).name)
        return act(policy, obs, **options)

    monkeypatch.setattr(Rocket2Policy, "act", watched_act)
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    with (
        minestudio.running(tmp_path, engines_python) as make_env,
        molmo_server(monkeypatch) as molmo,
    ):
        monkeypatch.setenv("MINESTUDIO_DIR", str(make_env.keywords["game_folder"]))
        molmo.answers = [NOTHING, point(50, 50)]
        flags = "--env minestudio --task place_minecart --episodes 1 --step-limit 3 --renew-every 2"
        places = ["--python", str(make_env.keywords["python"]), "--out", str(tmp_path / "out")]
        interaction12.main([*flags.split(), *places, "--molmo-url", molmo.url])
    assert [chat.question for chat in molmo.chats] == ["pinpoint the rail"] * 2
    assert interactions == ["NONE", "NONE", "USE"]
    results = json.loads((tmp_path / "out/results.json").read_text())
    outcomes = [(each["condition"], each["steps"], each["failure"]) for each in results["episodes"]]
    assert outcomes == [("policy", 3, "timeout"), ("random", 3, "timeout")]
    searches = results["findings"]["goal_searches"]
    assert searches == {"place_minecart": {"searches": 2, "found": 1, "goalless": 0}}


def test_one_comparison_has_each_of_the_papers_columns(tmp_path, engines_python, monkeypatch):
    masked, act = [], Rocket1Policy.act

    def watched_act(policy, obs, **options):
        masked.append(bool(obs["goal_mask"].any()))
        return act(policy, obs, **options)

    monkeypatch.setattr(Rocket1Policy, "act", watched_act)
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    steve1, groot = tmp_path / "steve1", tmp_path / "groot"
    for folder, write in ((steve1, tiny.write_steve1), (groot, tiny.write_groot)):
        folder.mkdir()
        write(folder)
    write_video(tmp_path / "videos/place_minecart.mp4")
    with (
        minestudio.running(tmp_path, engines_python) as make_env,
        molmo_server(monkeypatch) as molmo,
    ):
        monkeypatch.setenv("MINESTUDIO_DIR", str(make_env.keywords["game_folder"]))
        molmo.answers = [point(50, 50)] * 20
        flags = (
            f"compare nano nano rocket1-nano {steve1} {groot} "
            "--names often seldom bare steve groot "
            "--policy-options often:renew_every=1 bare:renew_every=2 bare:tracking=false "
            f"--references {tmp_path}/videos --env minestudio --task place_minecart --episodes 1 "
            f"--step-limit 3 --no-controls --clips 0 --python {make_env.keywords['python']}"
        )
        main([*flags.split(), "--molmo-url", molmo.url, "--out", str(tmp_path / "out")])
    results = json.loads((tmp_path / "out/results.json").read_text())
    episodes = map(json.loads, (tmp_path / "out/episodes.jsonl").read_text().splitlines())
    searches = {x["condition"]: x["notes"].get("searches") for x in episodes}
    assert searches == {"often": 3, "seldom": 1, "bare": 2, "steve": None, "groot": None}
    assert masked == [True, False, True]
    assert results["settings"]["guidance"]["steve"] == 4
    page = html.unescape((tmp_path / "out/report.html").read_text())
    for told in ("every 2 steps", "no mask between", "the task's text", "reference videos"):
        assert told in page
    assert "do not strictly compare" in page


def test_a_comparison_refuses_prompts_and_searches_that_nobody_would_use(tmp_path, capsys):
    for flags, cause in (
        ("--prompt-text dig", "--prompt-text would go unused"),
        ("--no-tracking", "leave out --no-tracking"),
        ("--env minestudio --policy-options nano:renew_every=soon", "a number of steps"),
    ):
        with pytest.raises(SystemExit) as stopped:
            main(["compare", "nano", "random", *flags.split(), "--out", str(tmp_path)])
        assert cause in " ".join(f"{stopped.value} {capsys.readouterr().err}".split())


def test_engines_with_masks_take_no_prompting_flags():
    with pytest.raises(ValueError, match="leave out --renew-every"):
        interaction12.Settings(renew_every=90)


def test_the_bridge_benchmark_reports_a_figure(capsys):
    bridge_overhead.main(steps=5)
    assert re.search(r"adds \d+\.\d+ ms .* of 5", capsys.readouterr().out)
