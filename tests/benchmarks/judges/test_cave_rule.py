import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.judges import CaveJudge, MineCLIPJudge
from benchmarks.judges.cave_accuracy import Agreement, Watched, accuracy, agreement, watch
from benchmarks.judges.cave_judge import winning_step
from tests.benchmarks.judges.harness import DarkMeansCave, Film, pictures, play_out


def runs(*lengths):
    """So many frames outside, then so many inside, and so on."""
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def judged(labels, **options):
    return CaveJudge(Film(pictures(labels), **options), DarkMeansCave())


@pytest.mark.parametrize(
    ("lengths", "step"),
    [
        ((0,), None),
        ((500,), None),
        ((0, 100), None),
        ((0, 101), 101),
        ((7, 300), 108),
        ((0, 100, 1, 100), None),
        ((3, 100, 1, 101, 50, 101), 205),
    ],
)
def test_the_101st_cave_frame_in_a_row_wins(lengths, step):
    assert winning_step(runs(*lengths)) == step


@given(st.lists(st.integers(0, 3) | st.integers(98, 103), min_size=1, max_size=8))
def test_the_rule_agrees_with_a_search_for_101_ones(lengths):
    labels = runs(*lengths)
    start = labels.tobytes().find(b"\1" * 101)
    assert winning_step(labels) == (None if start < 0 else start + 101)


def test_the_judge_ends_the_episode_at_the_win_and_starts_the_next_afresh():
    judge = judged(runs(1, 60, 1, 150))
    for _ in range(2):
        *earlier, (reward, terminated, truncated, info) = steps = play_out(judge)
        assert [step[-1]["cave_steps"] for step in steps] == [*range(1, 61), 0, *range(1, 102)]
        assert (reward, terminated, truncated) == (0.25, True, False)
        assert info["success"] is True and info["cave_probability"] == 0.75
        assert not any(step[-1]["success"] for step in earlier)
        with pytest.raises(gym.error.ResetNeeded):
            judge.step({})


def test_a_win_on_the_last_allowed_step_is_no_timeout():
    _, terminated, truncated, info = play_out(judged(runs(0, 150), step_limit=101))[-1]
    assert (terminated, truncated, info["success"], info["failure"]) == (True, False, True, None)


def test_the_frame_from_reset_does_not_count():
    _, _, truncated, info = play_out(judged(runs(0, 150), step_limit=100))[-1]
    assert (truncated, info["success"], info["failure"]) == (True, False, "timeout")


def test_the_engines_own_success_is_replaced():
    _, terminated, _, info = play_out(judged(runs(5), success=True))[-1]
    assert terminated and info["success"] is False


def test_judges_refuse_an_environment_without_frames(mineclip):
    with pytest.raises(ValueError, match=r"obs\['pov'\]"):
        CaveJudge(gym.make("CartPole-v1"), DarkMeansCave())
    with pytest.raises(ValueError, match=r"obs\['pov'\]"):
        MineCLIPJudge(gym.make("CartPole-v1"), mineclip, [59])


def test_accuracy_counts_every_frame():
    late = Watched(truth=runs(30, 10), guess=runs(32, 8))
    fooled = Watched(truth=runs(60), guess=runs(10, 9, 41))
    result = accuracy([late, fooled])
    assert (result.cave_frames, result.outside_frames) == (10, 90)
    assert (result.cave, result.outside) == (0.8, 0.9)
    assert (result.overall, result.balanced) == pytest.approx((0.89, 0.85))
    assert result.near_mouth == pytest.approx(13 / 15)
    # The extreme resamples are each episode twice: (0 + 0.85) / 2 and (0.8 + 1) / 2.
    assert result.interval == pytest.approx((0.425, 0.9))


def test_always_saying_outside_scores_a_half_however_rare_caves_are():
    result = accuracy([Watched(runs(99, 1), runs(100))] * 2)
    assert (result.overall, result.balanced) == (0.99, 0.5)


def test_accuracy_needs_two_episodes_and_both_classes():
    assert accuracy([Watched(runs(5, 5), runs(5, 5))]) is None
    assert accuracy([Watched(runs(5), runs(5))] * 2) is None


def test_agreement_tells_missed_wins_from_false_ones():
    win, late_win, loss = runs(10, 110), runs(13, 107), runs(10, 50, 1, 59)
    pairs = [(win, win), (win, late_win), (win, loss), (loss, loss), (loss, win)]
    assert agreement([Watched(*pair) for pair in pairs]) == Agreement(3, 2, 2, 1, 3)


def test_watching_pairs_each_steps_frame_with_its_own_truth():
    film = Film(pictures(runs(70, 80)), in_cave=runs(68, 82))
    watched = watch(film, DarkMeansCave(), "teacher", seed=0)
    assert watched.truth.tolist() == runs(67, 82).tolist()
    assert watched.guess.tolist() == runs(69, 80).tolist()
