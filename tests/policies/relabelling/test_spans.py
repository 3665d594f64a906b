"""Which steps become clips."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwrappers import Interaction
from envwrappers.demos import Demo
from envwrappers.demos.step_events import InteractionEvent, StepEvents, read_step_events
from policies.relabelling import RelabelSettings
from policies.relabelling.spans import find_spans
from tests.policies.relabelling.harness import STONE, contractor_lines

SHEEP = "minecraft.kill_entity:minecraft.sheep"
SWORD = "minecraft.use_item:minecraft.iron_sword"


@pytest.fixture
def spans_of(tmp_path):
    def spans_of(lines, problems=None, encoding="utf-8", newline="\n", **settings):
        file = tmp_path / "a.jsonl"
        file.write_text("".join(json.dumps(x) + "\n" for x in lines), encoding, newline=newline)
        on_problem = pytest.fail if problems is None else problems.append
        history = read_step_events(Demo("a", tmp_path / "a.mp4", file), on_problem)
        spans_of.found = find_spans(history, RelabelSettings(**settings))
        return [
            (x.first_step, x.last_step, x.event.interaction.name, x.event.object)
            for x in spans_of.found
        ]

    return spans_of


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_rise_ends_a_span_on_the_step_before_it(spans_of, encoding, newline):
    rises = [
        (10, STONE),
        (15, SWORD),  # A hit.
        *((20, SWORD), (20, SHEEP)),
        (22, STONE),  # Too soon after the last.
        (26, "minecraft.pickup:minecraft.mutton"),
        (30, "minecraft.custom:minecraft.open_chest"),
        (55, "minecraft.craft_item:minecraft.stick"),
    ]
    assert spans_of(contractor_lines(60, rises), None, encoding, newline, max_steps=12) == [
        (0, 9, "MINE", "stone"),
        (10, 19, "HUNT", "sheep"),
        (22, 29, "USE", None),
        (43, 54, "CRAFT", "stick"),
    ]


def test_an_item_is_used_only_with_the_use_button_and_yields_to_a_kill(spans_of):
    rises = [(5, "minecraft.use_item:minecraft.torch"), (10, SWORD), (10, SHEEP)]
    assert spans_of(contractor_lines(12, rises, buttons=[1])) == [
        (0, 4, "USE", "torch"),
        (5, 9, "HUNT", "sheep"),
    ]


def test_minerls_nested_counters(spans_of):
    lines = contractor_lines(9)
    for tick, line in enumerate(lines):
        line["stats"] = {"mine_block": {"dirt": 3 + (tick >= 6)}, "custom": {"jump": tick}}
    assert spans_of(lines) == [(0, 5, "MINE", "dirt")]


def test_crafting_aims_at_the_pointer(spans_of):
    lines = contractor_lines(9, [(6, "minecraft.craft_item:minecraft.stick")])
    lines[5] |= {"isGuiOpen": True, "mouse": {"x": 960.0, "y": 180.0, "dx": 0.0, "dy": 0.0}}
    spans_of(lines)
    assert spans_of.found[0].aim.point == (0.75, 0.25)


def test_a_walk_is_an_approach_where_it_stops(spans_of):
    def xpos(tick):
        return 0.2 * min(tick, 50)

    assert spans_of(contractor_lines(120, xpos=xpos)) == [(0, 50, "APPROACH", None)]
    assert spans_of(contractor_lines(120, xpos=xpos), approach_blocks=10.5) == []
    assert spans_of(contractor_lines(120, [(70, STONE)], xpos)) == [(0, 69, "MINE", "stone")]


def test_no_span_crosses_a_teleport_or_a_pause(spans_of):
    lines = contractor_lines(30, xpos=lambda tick: 500.0 * (tick >= 12))
    assert spans_of(lines) == []
    lines = contractor_lines(30, [(20, STONE)], lambda tick: 500.0 * (tick >= 12))
    assert spans_of(lines) == [(12, 19, "MINE", "stone")]
    for tick, line in enumerate(lines):
        line["milli"] = 50 * tick + 9000 * (tick >= 15)
    assert spans_of(lines, []) == [(15, 19, "MINE", "stone")]


@pytest.mark.parametrize("fault", [{"stats": [1]}, {"stats": {STONE: "x"}}, {"ypos": None}])
def test_faulty_or_missing_stats_invent_no_event(spans_of, fault):
    lines, problems = contractor_lines(30, [(20, STONE)]), []
    del lines[0]["stats"], lines[14]["stats"][STONE]
    lines[7] |= fault
    lines[8] |= fault
    assert spans_of(lines, problems) == [(0, 19, "MINE", "stone")]
    assert [(x.kind, "record 8" in x.message) for x in problems] == [("bad_stats", True)]


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from([0, 0, 0.5, 1, 9])), max_size=90))
def test_spans_are_in_order_of_bounded_length_and_hold_one_deed(steps):
    history, x = [], 0
    for draw, moved in steps:
        x += moved
        history.append(
            StepEvents([InteractionEvent(Interaction.USE, None)] * (draw == 0), (x, 0, 0))
        )
    spans = find_spans(history, RelabelSettings(max_steps=9, min_steps=2, approach_blocks=2))
    assert all(a.last_step < b.first_step for a, b in pairwise(spans))
    for span in spans:
        assert 2 <= span.last_step + 1 - span.first_step <= 9
        assert not any(each.interactions for each in history[span.first_step : span.last_step])


@pytest.mark.parametrize(
    "wrong",
    [
        *({"max_steps": 10**9}, {"min_steps": 0}, {"stride": 0}, {"lead_steps": 4}),
        *({"approach_blocks": float("nan")}, {"sam_size": 500}),
    ],
)
def test_bad_settings_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        RelabelSettings(**wrong)
