"""Record more pairs, on real Doom."""

import contextlib
import threading

import pytest

from crossview.commands.playing import Game, Player
from crossview.ui.choices import Choices
from crossview.ui.contests import Contests
from crossview.ui.folders import Folders
from crossview.ui.messages import Contest
from envwrappers.demos import find_demos
from policies import RandomPolicy, Rocket1Policy
from tests.crossview.ui.harness import PATIENCE_S
from tests.policies.rocket1.tiny import tiny_policy
from tests.processes import wait_until


@pytest.fixture
def contests(tmp_path):
    tiny_policy().save(tmp_path / "agents/rocket1")
    choices = Choices(Game(resolution=(160, 90), step_limit=2), Player("random"), Folders(tmp_path))
    with contextlib.closing(Contests(choices)) as contests:
        yield contests


def start(contests, *agents, seeds=1):
    contest = Contest(engine="doom", task="hunt_fence", agents=agents, first_seed=0, seeds=seeds)
    contests.start(contest)


def result(contests):
    wait_until(lambda: not contests.progress["running"], "the contest has ended", PATIENCE_S)
    return contests.progress


@pytest.mark.filterwarnings("error:ROCKET-1 needs")
def test_rocket1_gets_each_frames_mask_and_the_commands_step_limit(contests, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(Rocket1Policy, "act", lambda _, obs, prev_action: seen.append(obs) or {})
    start(contests, "rocket1")
    assert result(contests)["problem"] is None
    assert [(obs["goal_view"] == obs["pov"]).all() for obs in seen] == [True, True]
    assert seen[0]["goal_mask"].any()
    [demo] = find_demos(tmp_path / "episodes", pytest.fail)
    assert (
        next(demo.annotations()).goal.view != seen[0]["pov"]
    ).any()  # The judge's is the task's.


def test_a_policy_that_cannot_load_is_reported_before_anything_is_played(contests, tmp_path):
    (tmp_path / "agents/rocket1/model.safetensors").unlink()
    start(contests, "random", "rocket1")
    assert "the file is missing" in result(contests)["problem"]
    assert not (tmp_path / "episodes").exists()


def test_agents_take_turns_so_that_a_stop_leaves_whole_pairs(contests, tmp_path, monkeypatch):
    third_began, stopped = threading.Event(), threading.Event()

    def act(*_, **__):
        if contests.progress["done"] == 2:
            third_began.set()
            stopped.wait(PATIENCE_S)
        return {}

    monkeypatch.setattr(RandomPolicy, "act", act)
    start(contests, "random", "teacher", seeds=3)
    assert third_began.wait(PATIENCE_S)
    with pytest.raises(ValueError, match="still being recorded"):
        start(contests, "random")
    contests.stop()
    stopped.set()
    expected = {"running": False, "done": 2, "total": 6, "added": 1, "problem": None}
    assert result(contests) == expected

    start(contests, "teacher", "random")  # From the same first seed.
    assert result(contests) == expected | {"total": 2}
    played = [(x.metadata["agent"], x.metadata["seed"]) for x in find_demos(tmp_path, pytest.fail)]
    assert played == [("random", 0), ("random", 1), ("teacher", 0), ("teacher", 1)]
