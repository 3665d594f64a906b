"""The pipelines in real Doom, with a stand-in for SAM 2."""

import itertools
import json

import gymnasium as gym
import pytest

import policies
from benchmarks import efficiency
from benchmarks.experiments.efficiency.costs import NetworkCosts, SamCosts, step_seconds, time_sam
from benchmarks.experiments.efficiency.findings import verdicts
from benchmarks.experiments.efficiency.meter import Meter, note_seconds
from benchmarks.experiments.efficiency.pipeline import TABLE_6, Pipeline
from policies import untrained
from tests.policies.rocket1.harness import StillTracker
from tests.policies.rocket1.tiny import observation, tiny_policy


@pytest.fixture(scope="module")
def doom():
    options = {"resolution": (256, 144), "target_mask": True, "step_limit": 5}
    with gym.make("CrossView-Doom-v0", task="interact_chest", **options) as env:
        yield env


@pytest.mark.parametrize(
    ("name", "masked", "calls"),
    [("r1-3", "100100", "oo"), ("r1-3-track", "111111", "osaaosaa"), ("r2-3", "111111", "oo")],
)
def test_a_pipeline_masks_when_table_6_says_and_all_of_it_is_timed(doom, name, masked, calls):
    sam = StillTracker()
    env = Pipeline.named(name).wrap(Meter(doom, lambda: sam.calls.count("outline")), sam)
    steps = [env.reset(seed=0), *(env.step({}) for _ in range(5))]
    assert "".join(str(step[0]["goal_mask"].max()) for step in steps) == masked
    assert "".join(call[0] for call in sam.calls) == calls
    assert (steps[0][0]["goal_mask"] >= steps[0][1]["target_mask"]).all()
    assert note_seconds(None, steps[-1][-1]["events"]) == {"seconds": 2}


def test_costs_add_up_as_worked_by_hand():
    networks, sam = NetworkCosts(0.5, 0.7, 1.2), SamCosts(mask=3, start=2, tracked_step=4)
    seconds = {x: step_seconds(x, networks, sam, 9) for x in map(Pipeline.named, TABLE_6)}
    assert list(seconds.values()) == pytest.approx([0.5 + 4, 0.5 + 130 / 30, 0.7 + 0.22])
    (line,) = verdicts("Here", dict(zip(seconds, (2, 1, 7), strict=True)))
    assert "3.5 times as fast as R1(3) (within" in line and "R1(30)+track (above" in line
    assert not verdicts("Here", {Pipeline(2, 60): 1}) and not verdicts("Here", {Pipeline(1, 3): 1})


def test_tracking_is_timed_once_its_memory_is_full():
    sam = StillTracker()

    def clock():  # The nth tracked frame costs n.
        return sum(range(sam.calls.count("advance") + 1)) + sam.calls.count("outline")

    assert time_sam(sam, [observation(0)] * 9, clock) == SamCosts(1, 0, 7.5)


def test_the_report_names_each_rows_masks_and_a_rerun_plays_only_new_rows(tmp_path, monkeypatch):
    sam, ticks = StillTracker(), itertools.count()
    monkeypatch.setattr("benchmarks.experiments.efficiency.run.shared_tracker", lambda *_: sam)
    monkeypatch.setattr(
        "benchmarks.experiments.efficiency.run.clock_for", lambda _: lambda: next(ticks)
    )
    monkeypatch.setattr(untrained, "rocket1_with_random_weights", lambda _: tiny_policy())
    monkeypatch.setattr(untrained, "rocket2_with_random_weights", lambda _: policies.load("nano"))
    flags = ["--task", "mine_coal", "--episodes", "1", "--step-limit", "2", "--out", str(tmp_path)]
    efficiency.main(
        [*flags, "--pipelines", "r1-3", "r2-60", "--masks", "sam2", "--timed-sizes", "512"]
    )
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results["conditions"]) == ["R1(3), SAM 2", "R2(60), SAM 2"]
    assert results["findings"]["played"]["R1(3), SAM 2"]["steps_per_second"] == 2
    rates = results["findings"]["timed"]["rates"]["Full size, SAM 2 at 512"]
    assert rates == pytest.approx({"R1(3)": 3 / 4, "R2(60)": 60 / 61})
    assert (tmp_path / "figures/success-against-speed.png").exists()

    sam.calls.clear()
    report = efficiency.run(
        efficiency.Settings(
            pipelines=("r1-3",), task=("mine_coal",), episodes=1, step_limit=2, timed_sizes=()
        ),
        tmp_path,
    )
    assert [x.condition for x in report.episodes] == ["R1(3), engine", "R1(3), SAM 2"]
    assert not sam.calls


@pytest.mark.parametrize("name", ["r2-30-track", "r1-0", "r3-3", ""])
def test_a_bad_pipeline_is_refused(name):
    with pytest.raises(ValueError, match="r1-N, r1-N-track or r2-N"):
        efficiency.Settings(pipelines=(name,))
