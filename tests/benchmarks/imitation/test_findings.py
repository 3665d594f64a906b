"""The report's verdicts on made-up episodes. Wilson's intervals are worked by hand:

wins of 20: 0 is 0-16%, 2 is 3-30%, 8 is 22-61%, 10 is 30-70%, 16 is 58-92%, 18 is 70-97%.
wins of 40: 2 is 1-17%, 4 is 4-23%, 18 is 31-60%, 34 is 71-93%.
"""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.core.episode import Episode
from benchmarks.experiments.imitation.curves import curve_headlines, curve_section, curves_of
from benchmarks.experiments.imitation.jobs import Timing
from benchmarks.experiments.imitation.results import Results
from benchmarks.experiments.imitation.searches import spread_out, trace_section
from benchmarks.experiments.imitation.settings import Settings
from benchmarks.experiments.imitation.success import (
    ablation_section,
    creative_section,
    ranking_headlines,
    ranking_section,
    swap_headlines,
    swap_section,
)
from benchmarks.experiments.imitation.times import completion_section, readiness_headlines

LOG, SEED, SPIDER = "harvest_log", "harvest_seed", "combat_spider"


def played(agent, task, wins, **fields):
    return [Episode(agent, task, seed, seed < wins, seconds=1, **fields) for seed in range(20)]


def results_of(episodes, /, **settings):
    return Results(Settings(**{"demo_counts": (5,), **settings}), {}, [], episodes)


def test_the_ranking_is_as_it_comes_out():
    wins = {"S-BC (5)": (8, 10), "BC (5)": (16, 18), "untuned VPT": (2, 2), "random": (2, 0)}
    episodes = [
        episode
        for agent, (spider, log) in wins.items()
        for episode in played(agent, SPIDER, spider) + played(agent, LOG, log)
    ]
    episodes += [*played("BC (1)", LOG, 0), Episode("GAIL (5)", LOG, 0, crashes=("gone",))]
    results = results_of(episodes, task=(SPIDER, LOG), demo_counts=(5, 1))
    section = ranking_section(results)
    assert section.tables[0].rows == [
        ["BC (5)", "85% (71-93%)", "S-BC (5), untuned VPT, random"],
        ["S-BC (5)", "45% (31-60%)", "untuned VPT, random"],
        ["untuned VPT", "10% (4-23%)", "none"],
        ["random", "5% (1-17%)", "none"],
    ]
    # On harvest_log, S-BC's interval starts at 29.9%, and untuned VPT's ends at 30.1%.
    assert section.data["clearly_ahead_of_controls_on"] == {
        "S-BC (5)": ["all tasks"],
        "BC (5)": [SPIDER, LOG, "all tasks"],
        "GAIL (5)": [],
    }
    headlines = " ".join(ranking_headlines(results))
    assert "S-BC (5) is 40 points above random play." in headlines
    assert "kept out of the encoder's training, S-BC (5) wins 40% (22-61%)." in headlines
    assert "GAIL (5) does not beat untuned VPT and random" in headlines


def test_only_the_shipped_encoder_has_a_held_out_task():
    assert results_of([]).held_out_task == SPIDER
    assert results_of([], encoder="mine").held_out_task is None


def test_the_ablation_has_a_gap_where_a_method_got_only_the_largest_count():
    episodes = played("S-BC (1)", LOG, 2) + played("S-BC (5)", LOG, 16) + played("BC (5)", LOG, 8)
    settings = {"task": (LOG,), "method": ("sbc", "bc"), "demo_counts": (1, 5)}
    (table,) = ablation_section(results_of(episodes, ablate=("sbc",), **settings)).tables
    assert table.rows == [["1", "10% (3-30%)", "-"], ["5", "80% (58-92%)", "40% (22-61%)"]]
    assert ablation_section(results_of(episodes, ablate=(), **settings)) is None


def test_completion_time_counts_only_successes():
    episodes = [
        Episode("random", LOG, 0, won, steps=steps, seconds=1)
        for won, steps in ((True, 40), (True, 100), (False, 400))
    ]
    section = completion_section(results_of(episodes, task=(LOG, SEED), method=("random",)))
    assert section.tables[0].rows == [[LOG, "3.5 s (2)"], [SEED, "-"]]


@pytest.mark.parametrize(
    ("stray_wins", "cell", "verdict"),
    [(2, "10% (3-30%)", "folder swaps"), (8, "40% (22-61%)", "folder does not swap")],
)
def test_a_swap_needs_both_judges_to_prefer_their_own_folder(stray_wins, cell, verdict):
    episodes = [
        *played("S-BC (5)", LOG, 18, notes={"collected": ["Log"]}),
        *played("S-BC (5)", SEED, 16, notes={"collected": ["Seeds", "Log"]})[:16],
        *played("S-BC (5)", SEED, 16, notes={"collected": []})[16:],
        *played(f"S-BC (5) with the {SEED} folder", LOG, 0),
        *played(f"S-BC (5) with the {LOG} folder", SEED, stray_wins),
    ]
    results = results_of(episodes, task=(LOG, SEED))
    judged, firsts = swap_section(results).tables
    assert judged.rows == [[LOG, "90% (70-97%)", cell], [SEED, "0% (0-16%)", "80% (58-92%)"]]
    assert firsts.rows == [[LOG, "20", "0", "0"], [SEED, "0", "16", "4"]]
    assert verdict in next(swap_headlines(results))


def test_searches_are_counted_and_the_trace_shows_both_kinds():
    def episode(seed, won, *triggers):
        searches = [[3 * n, trigger, n, 0.1] for n, trigger in enumerate(("start", *triggers))]
        notes = {"distances": [0.2] * 10, "thresholds": [0.3] * 10, "searches": searches}
        return Episode("S-BC (5)", LOG, seed, won, steps=10, notes=notes)

    episodes = [episode(0, True, "time"), episode(1, False, "time", "divergence")]
    section = trace_section(results_of(episodes, task=(LOG,)))
    assert section.tables[0].header == ["Task", "divergence", "time", "start", "Steps per follow"]
    assert section.tables[0].rows == [[LOG, "1", "2", "2", "4.0"]]
    assert section.figures[0].caption.startswith(f"{LOG}, seed 1, lost")


@given(st.integers(1, 400))
def test_a_map_draws_a_bounded_number_of_searches_from_the_first_to_the_last(count):
    drawn = spread_out(range(1, count + 1))
    assert list(drawn) == list(drawn.values()) == sorted(drawn)
    assert (min(drawn), max(drawn), len(drawn)) == (1, count, min(count, 20))


def test_creative_tasks_get_a_mean_score_and_stay_out_of_the_success_rate():
    episodes = [Episode("random", "dig_hole", 0, False, score=x) for x in (19.0, 22.0)]
    settings = {"env": "minedojo", "method": ("random",), "mineclip": "attn.pth"}
    results = results_of(episodes + played("random", LOG, 2), task=(LOG, "dig_hole"), **settings)
    assert creative_section(results).tables[0].rows == [
        ["random", "20.50 \N{PLUS-MINUS SIGN} 1.50"]
    ]
    assert results.score("random").judged == 20


def test_curves_put_returns_on_a_scale_from_random_play_to_the_teacher():
    returns = {
        "take_cover": {"random": [100] * 4, "teacher": [500] * 4, "S-BC (5)": [200, 400, 200, 400]},
        "my_way_home": {"random": [-1, 1, -1, 1], "teacher": [1] * 4, "S-BC (5)": [1, 1, 0, 1]},
        "deadly_corridor": {"random": [5] * 4, "teacher": [5] * 4, "S-BC (5)": [9] * 4},
    }
    returns["take_cover"]["blind replay"] = [100, 200, 100, 200]
    returns["my_way_home"]["blind replay"] = [1, 1, 0, 0]
    episodes = [
        Episode(agent, task, seed, steps=1, reward=reward)
        for task, agents in returns.items()
        for agent, rewards in agents.items()
        for seed, reward in enumerate(rewards)
    ]
    flags = {"method": ("sbc", "random"), "seed": 0, "episodes": 4, "demo_sets": 2}
    learners = [
        SimpleNamespace(label="S-BC (5)", task=task, timing=Timing(seconds))
        for task, seconds in zip(returns, (2, 4, 100), strict=True)
    ]
    results = replace(results_of(episodes, task=tuple(returns), **flags), learners=learners)
    (mean,) = curves_of(results)["all tasks"]["sbc"]
    # The sets' means are 0.375 and 0.875, and Student's t with one degree of freedom is 12.706.
    assert (mean.score, mean.seconds) == (0.625, 3)
    assert mean.interval == pytest.approx((0.625 - 12.706 / 4, 0.625 + 12.706 / 4), abs=1e-3)
    learned, blind = ([cell[:4] for cell in row] for row in curve_section(results).tables[0].rows)
    assert (learned[1:4], blind[1:4]) == (["0.50", "0.75", "0.62"], ["0.12", "0.50", "0.31"])
    others = [SimpleNamespace(label="S-BC (5)", task=x, timing=Timing(0)) for x in returns]
    (headline,) = readiness_headlines(replace(results, learners=learners + others))
    assert "S-BC (5) 17.7 s" in headline  # 106 s over the six agents of both sets.
    assert "not ahead of random play in deadly_corridor" in " ".join(curve_headlines(results))
