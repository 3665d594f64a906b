"""Record more pairs, on real Doom."""

import contextlib
import threading

import pytest

from crossview.playing import Game, Player
from crossview.ui.choices import Choices
from crossview.ui.folders import Folders
from crossview.ui.matches import MatchRecorder
from crossview.ui.messages import Match
from envwrappers.demos import find_demos
from policies import RandomPolicy, Rocket1Policy
from tests.crossview.ui.harness import PATIENCE_S
from tests.policies.rocket1.tiny import tiny_policy
from tests.processes import wait_until


@pytest.fixture
def matches(tmp_path):
    tiny_policy().save(tmp_path / "agents/rocket1")
    choices = Choices(Game(resolution=(160, 90), step_limit=2), Player("random"), Folders(tmp_path))
    with contextlib.closing(MatchRecorder(choices)) as matches:
        yield matches


def start(matches, *agents, seeds=1):
    match = Match(engine="doom", task="hunt_fence", agents=agents, first_seed=0, seeds=seeds)
    matches.start(match)


def result(matches):
    wait_until(lambda: not matches.progress["running"], "the match has ended", PATIENCE_S)
    return matches.progress


@pytest.mark.filterwarnings("error:ROCKET-1 needs")
def test_rocket1_gets_each_frames_mask_and_the_commands_step_limit(matches, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(Rocket1Policy, "act", lambda _, obs, prev_action: seen.append(obs) or {})
    start(matches, "rocket1")
    assert result(matches)["problem"] is None
    assert [(obs["goal_view"] == obs["pov"]).all() for obs in seen] == [True, True]
    assert seen[0]["goal_mask"].any()
    [demo] = find_demos(tmp_path / "episodes", pytest.fail)
    assert (
        next(demo.annotations()).goal.view != seen[0]["pov"]
    ).any()  # The judge's is the task's.


def test_a_policy_that_cannot_load_is_reported_before_anything_is_played(matches, tmp_path):
    (tmp_path / "agents/rocket1/model.safetensors").unlink()
    start(matches, "random", "rocket1")
    assert "the file is missing" in result(matches)["problem"]
    assert not (tmp_path / "episodes").exists()


def test_agents_take_turns_so_that_a_stop_leaves_whole_pairs(matches, tmp_path, monkeypatch):
    third_began, stopped = threading.Event(), threading.Event()

    def act(*_, **__):
        if matches.progress["done"] == 2:
            third_began.set()
            stopped.wait(PATIENCE_S)
        return {}

    monkeypatch.setattr(RandomPolicy, "act", act)
    start(matches, "random", "teacher", seeds=3)
    assert third_began.wait(PATIENCE_S)
    with pytest.raises(ValueError, match="still being recorded"):
        start(matches, "random")
    matches.stop()
    stopped.set()
    expected = {"running": False, "done": 2, "total": 6, "added": 1, "problem": None}
    assert result(matches) == expected

    start(matches, "teacher", "random")  # From the same first seed.
    assert result(matches) == expected | {"total": 2}
    played = [(x.metadata["agent"], x.metadata["seed"]) for x in find_demos(tmp_path, pytest.fail)]
    assert played == [("random", 0), ("random", 1), ("teacher", 0), ("teacher", 1)]
