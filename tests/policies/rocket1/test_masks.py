"""How ROCKET-1 gets its masks, in real Doom, with the shipped weights."""

import gymnasium as gym
import numpy as np
import pytest

import policies
from benchmarks import interaction12
from crossview.cli import main
from crossview.playing import make_agent
from envwrappers.current_mask import CurrentMask
from policies.rocket1 import masks
from policies.rocket1.masks import GoalTracker, MaskSettings
from tests import hub
from tests.policies.rocket1.harness import StillTracker
from tests.policies.rocket1.tiny import observation, tiny_policy

RUN = "run --policy rocket1-nano --task interact_chest --resolution 256 144 --seed 3"
GAME = {"task": "interact_chest", "resolution": (256, 144), "viewpoint": "first"}


def test_the_real_sam2_follows_a_turning_view():
    hub.require(hub.SAM2)
    sam = masks.shared_tracker(MaskSettings.tracker, 256, "cpu")
    with gym.make("CrossView-Doom-v0", **GAME, target_mask=True) as engine:
        env = CurrentMask(engine, GoalTracker(sam))
        first, _ = env.reset(seed=0)
        obs, *_, info = env.step({"camera": [0, 8]})
    exact = info["target_mask"]
    assert (first["goal_mask"] & exact).sum() < 0.4 * exact.sum()
    assert (obs["goal_mask"] & exact).sum() > 0.6 * (obs["goal_mask"] | exact).sum()


def test_a_track_starts_at_each_new_goal_and_never_from_an_empty_one():
    sam = StillTracker()
    tracker, own_view = GoalTracker(sam), observation(1)
    moved_on = own_view | {"pov": observation(2)["pov"]}
    no_goal = moved_on | {"goal_mask": 0 * own_view["goal_mask"]}
    for obs, is_first, calls in [
        (own_view, True, ["start"]),
        (moved_on, False, ["advance"]),
        (no_goal, False, []),
        (moved_on, False, ["start", "advance"]),
        (moved_on, True, ["start", "advance"]),
    ]:
        sam.calls.clear()
        np.testing.assert_array_equal(tracker(obs, {}, is_first), obs["goal_mask"])
        assert sam.calls == calls


def test_run_gives_it_the_engines_masks_or_a_trackers(tmp_path, capsys, monkeypatch):
    sam = StillTracker()
    monkeypatch.setattr(masks, "shared_tracker", lambda *_: sam)
    main([*RUN.split(), "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "engine's exact" in printed and "1 of 1 succeeded" in printed and not sam.calls
    main([*RUN.split(), "--masks", "sam2", "--step-limit", "2", "--out", str(tmp_path)])
    assert "SAM 2" in capsys.readouterr().out and sam.calls == ["start"] + ["advance"] * 3


def test_the_benchmark_says_whose_masks_they_are_and_leaves_out_the_decoy():
    settings = interaction12.Settings(
        "rocket1-nano", task=("interact_chest",), episodes=1, step_limit=2, workers=1
    )
    report = interaction12.run(settings)
    names = ["policy", "mask-only", "random", "wrong interaction", "other interaction"]
    assert list(report.conditions) == [f"{name} (side)" for name in names]
    assert "engine's exact" in report.caveat and report.episodes[0].steps == 2


def test_the_source_suits_the_engine_and_unused_flags_are_refused():
    rocket1 = tiny_policy()
    assert [MaskSettings().source_for(rocket1, x) for x in (True, False)] == ["engine", "sam2"]
    assert MaskSettings().source_for(policies.RandomPolicy(), True) is None
    for settings, policy, knows, cause in [
        (MaskSettings("sam2"), None, True, "Leave out --masks"),
        (MaskSettings("engine"), rocket1, False, "Use --masks sam2"),
        (MaskSettings(tracker_size=256), rocket1, True, "--tracker-size needs --masks sam2"),
    ]:
        with pytest.raises(ValueError, match=cause):
            settings.source_for(policy, knows)
    with gym.make("CrossView-Doom-v0") as env, pytest.raises(ValueError, match="Add CurrentMask"):
        make_agent(rocket1, env)
