"""Each trigger, on latents of one value, where a distance is a subtraction."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.sbc import SBCSettings, TraceStep
from tests.policies.sbc.harness import follow, table_of

TENS = table_of(range(0, 200, 10))


def searches(trace):
    return {number: step.trigger for number, step in enumerate(trace) if step.trigger}


def rows(trace):
    return [step.row for step in trace]


def test_a_follow_goes_on_although_another_frame_is_nearer():
    trace = follow(TENS, [21, 0, 0])
    assert rows(trace) == [2, 3, 4] and searches(trace) == {0: "start"}
    assert [step.distance for step in trace] == [1, 30, 40]


def test_time_is_up_after_the_longest_follow():
    trace = follow(TENS, [0, 0, 0, 100, 0, 0, 50], longest_follow_steps=3)
    assert rows(trace) == [0, 1, 2, 10, 11, 12, 5]
    assert searches(trace) == {0: "start", 3: "time", 6: "time"}


@pytest.mark.parametrize(
    ("distances", "diverges_at"),
    [
        ([2, 6, 6, 6], 3),  # Three times the search's 2.
        ([2, 5, 5, 5], None),
        ([0, 4, 4, 4], 3),  # The floor.
        ([0, 3, 3, 3], None),
        ([0, 4, 4, 0, 4, 4], 5),  # A near step takes one strike back, not all.
        ([0, 0, 0, 4, 4, 4], 5),  # Near steps earn no credit.
        ([0, 4, 4, 4, 4, 4], 3),  # The search clears the strikes, and finds a distance of 4.
        ([0, 9], 1),  # The hard distance needs no patience.
    ],
)
def test_divergence(distances, diverges_at):
    seen = [10 * step + distance for step, distance in enumerate(distances)]
    limits = {"divergence_factor": 3, "divergence_floor": 4, "patience_steps": 3}
    trace = follow(TENS, seen, **limits, hard_distance=9)
    expected = {0: "start"} | ({diverges_at: "divergence"} if diverges_at else {})
    assert searches(trace) == expected


@pytest.mark.parametrize("limit", ["hard_distance", "divergence_floor"])
def test_no_divergence_comes_before_the_shortest_follow(limit):
    trace = follow(TENS, [0, *[150] * 4], shortest_follow_steps=4, **{limit: 5})
    assert rows(trace) == [0, 1, 2, 3, 15] and trace[4].trigger == "divergence"


def test_a_step_records_what_the_follow_measured_and_what_the_search_found():
    table = table_of([0, 10, 20], [50, 60])
    _, step = follow(table, [2, 57], divergence_factor=3, divergence_floor=4)
    assert step == TraceStep("b", 1, 4, 3, "divergence", 47, threshold=6, avoided_loop=False)


def test_the_warm_up_searches_at_every_step():
    trace = follow(TENS, [50, 20, 90, 0], SBCSettings(warmup_steps=3))
    assert rows(trace) == [5, 2, 9, 10]
    assert searches(trace) == {0: "start", 1: "warmup", 2: "warmup"}


def test_the_end_of_a_demonstration_does_not_lead_into_the_next():
    trace = follow(table_of([0, 10], [20, 30], [70, 80]), [0, 10, 70], shortest_follow_steps=64)
    assert rows(trace) == [0, 1, 4]
    assert (trace[2].trigger, trace[2].followed_distance) == ("end", None)


@given(
    demos=st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=5), min_size=1, max_size=4),
    seen=st.lists(st.integers(0, 9), min_size=2, max_size=30),
    longest=st.integers(1, 8),
    shortest=st.integers(1, 8),
    avoid_loops=st.booleans(),
)
def test_every_step_is_a_search_or_the_next_frame_of_the_same_demonstration(
    demos, seen, longest, shortest, avoid_loops
):
    limits = {"longest_follow_steps": longest, "shortest_follow_steps": shortest}
    settings = SBCSettings(avoid_loops=avoid_loops)
    trace = follow(table_of(*demos), seen, settings, **limits, hard_distance=4)
    by_name = dict(zip("abcd", demos, strict=False))
    for before, step in pairwise(trace):
        assert (step.trigger == "end") == (before.frame == len(by_name[before.demo]) - 1)
        assert step.trigger or (step.demo, step.frame) == (before.demo, before.frame + 1)
    for step, latent in zip(trace, seen, strict=True):
        assert step.distance == abs(by_name[step.demo][step.frame] - latent)
        if step.trigger and not step.avoided_loop:
            assert step.distance == np.abs(np.concatenate(demos) - latent).min()
    assert np.diff([*searches(trace), len(trace)]).max() <= longest


def test_a_stuck_agent_tries_each_frame_in_turn_and_then_starts_again():
    table = table_of([0, 10, 20, 30])
    trace = follow(table, [12] * 6, SBCSettings(), longest_follow_steps=1)
    assert rows(trace) == [1, 2, 0, 3, 1, 2]
    assert [step.avoided_loop for step in trace] == [False, True, True, True, False, True]
    assert rows(follow(table, [12] * 3, longest_follow_steps=1)) == [1, 1, 1]


def test_a_frame_may_be_copied_again_from_another_view():
    assert rows(follow(TENS, [13, 9], SBCSettings(), longest_follow_steps=1)) == [1, 1]


def test_a_last_frame_is_not_repeated_for_ever_even_where_loops_are_allowed():
    assert rows(follow(table_of([0, 10], [40, 50]), [11, 11])) == [1, 0]
