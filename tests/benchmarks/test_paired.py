"""The paired test and its interval, against scipy and against simulated players."""

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.core.episode import Episode
from benchmarks.core.paired import holm, paired_difference, sign_flip_test


def episodes(values):
    """Rows are seeds, and columns are tasks."""
    return [
        Episode("", str(task), seed, bool(value), steps=1, reward=float(value))
        for (seed, task), value in np.ndenumerate(np.reshape(values, (len(values), -1)))
    ]


@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 9))
def test_wins_and_losses_get_mcnemars_exact_test(ahead, behind, ties):
    gaps = np.array([1.0] * ahead + [-1.0] * behind + [0.0] * ties)
    expected = scipy.stats.binomtest(ahead, ahead + behind).pvalue
    assert sign_flip_test(gaps) == pytest.approx(expected)


@pytest.mark.parametrize(("seeds", "rounded"), [(9, False), (9, True), (15, False)])
def test_returns_get_scipys_permutation_test_and_interval(seeds, rounded):
    first, second = np.random.default_rng(seeds).normal([[3], [0]], 5, (2, seeds))
    first, second = (first.round(), second.round()) if rounded else (first, second)
    found = paired_difference(episodes(first), episodes(second), "return")
    exact = scipy.stats.permutation_test(
        [first - second], np.mean, permutation_type="samples", n_resamples=np.inf
    )
    assert found.p_value == pytest.approx(exact.pvalue, abs=0.015 if seeds > 13 else 1e-9)
    assert found.interval == pytest.approx(
        scipy.stats.ttest_rel(first, second).confidence_interval()
    )


def test_only_what_both_finished_is_paired():
    first = [*episodes([1, 1, 0, 1]), Episode("", "0", 4, None, steps=3, reward=7.0)]
    second = [*episodes([0, 1, 0]), Episode("", "0", 3, crashes=("died",)), *episodes([0] * 5)[4:]]
    success, returns = (paired_difference(first, second, x) for x in ("success", "return"))
    assert (success.pairs, success.mean, success.ahead, success.behind) == (3, 1 / 3, 1, 0)
    assert (returns.pairs, returns.mean) == (4, 2.0)
    assert paired_difference(first[:1], second[1:], "success") is None
    assert paired_difference(first[:1], second, "success").interval is None


def draw(kind, rng, seeds, edge=0.0):
    """Return two players' results. Scenes differ in difficulty, which both of them feel."""
    if kind == "return":
        return rng.exponential(5, seeds) + rng.lognormal(size=(2, seeds)) + [[edge], [0]]
    chances = rng.uniform(0.1, 0.7, (seeds, 1)) + np.array([edge, 0])[:, None, None]
    luck = rng.random((2, seeds, 1 if kind == "success" else 4))
    if kind == "alike tasks":  # A seed's four episodes go the same way.
        luck[...] = luck[..., :1]
    return luck < chances


def simulate(kind, seeds, edge=0.0, runs=400):
    """Return how often the test fires, and how often the interval holds the true difference."""
    rng, measure = np.random.default_rng(0), "return" if kind == "return" else "success"
    found = [
        paired_difference(*map(episodes, draw(kind, rng, seeds, edge)), measure)
        for _ in range(runs)
    ]
    covered = np.mean([x.interval[0] <= edge <= x.interval[1] for x in found])
    return np.mean([x.p_value <= 0.05 for x in found]), covered


@pytest.mark.parametrize(
    ("kind", "seeds"), [("success", 60), ("tasks", 16), ("alike tasks", 16), ("return", 10)]
)
def test_equal_players_rarely_raise_an_alarm(kind, seeds):
    alarms, covered = simulate(kind, seeds)
    assert 0 < alarms <= 0.07 and covered >= 0.92  # Two standard errors of 400 runs are 0.022.


def test_a_real_difference_is_found():
    alarms, covered = simulate("success", 100, edge=0.25, runs=100)
    assert alarms >= 0.85 and covered >= 0.9


def test_holm_keeps_a_table_of_equal_players_quiet():
    tables = np.random.default_rng(0).random((2000, 10))
    assert np.mean([min(holm(row)) <= 0.05 for row in tables]) == pytest.approx(0.05, abs=0.015)
    assert holm([]) == []
