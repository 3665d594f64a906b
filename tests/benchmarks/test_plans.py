"""The plans benchmark, in real ViZDoom."""

import pytest

from benchmarks import plans
from policies import RandomPolicy
from tests.benchmarks.test_worlds import results_of


def test_every_column_plays_the_same_plans_and_only_the_teacher_completes_them(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(RandomPolicy, "act", lambda *_, **__: {"attack": 1, "camera": [0, 9]})
    results = results_of(plans.main, "--policy random --map E1M1 --episodes 1", tmp_path)
    episodes = {episode["condition"]: episode for episode in results["episodes"]}
    assert {name: x["success"] for name, x in episodes.items()} == {
        "random": False,
        "teacher": True,
        "decoy": False,
    }
    [plan] = {episode["tags"]["plan"] for episode in episodes.values()}
    assert plan.count(",") == 2
    for count, row in enumerate(results["findings"]["goals"].values(), 1):
        assert row["teacher"]["rate"] == 1
        assert row["random"]["successes"] == (episodes["random"]["reward"] >= count)
    assert count == 3


def test_a_plan_of_no_goals_is_refused():
    with pytest.raises(ValueError, match="goals must be at least 1"):
        plans.Settings(goals=0)
