"""The benchmark's other engines, and the bridge's own benchmark."""

import json
import re

import pytest

from benchmarks import bridge_overhead, interaction12
from envwrappers import Interaction
from policies import Rocket2Policy
from policies.prompting import Segmenter
from tests.envwrappers.minestudio import harness as minestudio
from tests.envwrappers.minetest.playing import ROOMY_STEP_LIMIT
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


def test_engines_with_masks_take_no_prompting_flags():
    with pytest.raises(ValueError, match="leave out --renew-every"):
        interaction12.Settings(renew_every=90)


def test_the_bridge_benchmark_reports_a_figure(capsys):
    bridge_overhead.main(steps=5)
    assert re.search(r"adds \d+\.\d+ ms .* of 5", capsys.readouterr().out)
