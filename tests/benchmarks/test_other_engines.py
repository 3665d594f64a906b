"""The benchmark's other engines, and the bridge's own benchmark."""

import re

from benchmarks import bridge_overhead, interaction12
from tests.envwrappers.minestudio import harness as minestudio
from tests.envwrappers.minetest.playing import ROOMY_STEP_LIMIT


def test_minetest_runs_for_real():
    settings = interaction12.Settings(
        "teacher",
        ("interact_chest",),
        episodes=1,
        env="minetest",
        controls=False,
        step_limit=ROOMY_STEP_LIMIT,
    )
    report = interaction12.run(settings)
    assert [episode.success for episode in report.episodes] == [True]
    assert "Minetest counterparts" in report.caveat


def test_minestudio_builds_and_judges_with_no_mask_controls(tmp_path, engines_python, monkeypatch):
    with minestudio.running(tmp_path, engines_python) as make_env:
        monkeypatch.setenv("MINESTUDIO_DIR", str(make_env.keywords["game_folder"]))
        python = str(make_env.keywords["python"])
        settings = interaction12.Settings(
            task=("place_minecart",), episodes=1, env="minestudio", python=python, step_limit=3
        )
        report = interaction12.run(settings)
    outcomes = [(each.condition, each.steps, each.failure) for each in report.episodes]
    assert outcomes == [("policy", 3, "timeout"), ("random", 3, "timeout")]


def test_the_bridge_benchmark_reports_a_figure(capsys):
    bridge_overhead.main(steps=5)
    assert re.search(r"adds \d+\.\d+ ms .* of 5", capsys.readouterr().out)
