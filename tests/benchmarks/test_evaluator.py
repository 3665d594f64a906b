import functools
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from benchmarks.core import journal as journal_module
from benchmarks.core.clips import ClipRecorder, draw_frame
from benchmarks.core.journal import Journal
from benchmarks.core.scores import score
from benchmarks.evaluator import TAGS_KEY, Episode, SceneSkipped, Trial, evaluate
from benchmarks.report import Report
from envwrappers import EngineCrashed
from policies import RandomPolicy
from tests.envwrappers.bridge.toy import ToyEnv
from tests.envwrappers.demos.harness import peak_bytes


class PushesLeft:
    def __init__(self, env):
        pass

    def reset(self, seed=None):
        pass

    def act(self, obs):
        return 0


class JudgedPole(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        obs, *rest, _ = self.env.step(action)
        return obs, *rest, {"is_success": obs[2] > 0}


def test_any_policy_runs_in_any_environment_whatever_the_workers():
    trial = Trial("left", "pole", JudgedPole, PushesLeft, range(20))
    one, two = (
        [(e.seed, e.steps, e.reward, e.success) for e in evaluate([trial], n)] for n in (1, 2)
    )
    assert one == two and [seed for seed, *_ in one] == [*range(20)]
    assert all(5 < steps == reward < 15 and success for _, steps, reward, success in one)


def test_an_unjudged_environment_is_scored_by_its_return_and_never_as_failed(tmp_path, capsys):
    judged = Trial("left", "judged", JudgedPole, PushesLeft, range(3), identity="a")
    plain = replace(judged, task="plain", make_env=functools.partial(gym.make, "CartPole-v1"))
    episodes = evaluate([judged, plain], journal=tmp_path / "journal")
    assert [(e.success, e.failure) for e in episodes[3:]] == [(None, None)] * 3
    assert (
        evaluate([replace(plain, make_env=pytest.fail)], journal=tmp_path / "journal")
        == (episodes[3:])
    )
    report = Report("", "", {}, {}, episodes)
    report.publish(tmp_path)
    report.exit_if_episodes_were_lost()
    mean = sum(episode.steps for episode in episodes[3:]) / 3  # CartPole pays 1 a step.
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert f"return {mean:.1f}" in text and "Nothing judges plain" in text
        assert "training seeds" in text
    scores = json.loads((tmp_path / "results.json").read_text())["scores"]
    assert (scores["plain"]["left"]["rate"], scores["all tasks"]["left"]["rate"]) == (None, 1)


def test_episodes_of_other_code_still_open_and_are_played_again(tmp_path, monkeypatch):
    trial, file = Trial("left", "pole", JudgedPole, PushesLeft, [0], identity="a"), tmp_path / "j"
    first_release = {"format_version": 1, "identity": "a", "condition": "left", "task": "pole"}
    file.write_text(json.dumps(first_release | {"seed": 0, "success": False, "steps": 99}) + "\n")
    for code, lines in (("one", 2), ("one", 2), ("two", 3), ("one", 3)):
        monkeypatch.setattr(journal_module, "code_digest", lambda *_, code=code: code)
        assert [episode.success for episode in evaluate([trial], journal=file)] == [True]
        assert len(kept := list(Journal(file, Episode).read())) == lines
    assert kept[0] == ("a", Episode("left", "pole", 0, False, steps=99))


def test_a_scene_that_does_not_suit_is_left_out_and_not_drawn_again(tmp_path):
    class EvenOnly(JudgedPole):
        def reset(self, *, seed=None, options=None):
            if seed % 2:
                raise SceneSkipped("odd")
            return super().reset(seed=seed)[0], {TAGS_KEY: {"map": str(seed)}}

    trial = Trial("left", "pole", EvenOnly, PushesLeft, range(1, 5), identity="a")
    episodes = evaluate([trial], journal=tmp_path / "j")
    assert [episode.tags for episode in episodes] == [{"map": "2"}, {"map": "4"}]
    assert evaluate([replace(trial, make_env=pytest.fail)], journal=tmp_path / "j") == episodes
    with pytest.raises(SceneSkipped, match=r"None of these seeds .* Seed 1 of pole: odd"):
        evaluate([replace(trial, seeds=[1, 3])])


def test_hand_worked_return():
    total = score([Episode("a", "b", 0, steps=1, reward=x, seconds=1) for x in (60, 70, 80)])
    assert str(total) == "return 70.0 (45.2 to 94.8)"  # 4.303 * 10 / sqrt(3) either way.
    assert (total.counted, total.lost, total.failures) == (3, 0, {})


def test_resuming_holds_no_clip_that_is_not_wanted(tmp_path):
    journal, clip = Journal(tmp_path / "journal", Episode), bytes(100_000)
    for seed in range(100):
        journal.add("same", Episode("left", "pole", seed, True, clip=clip))
    trial = Trial("left", "pole", pytest.fail, PushesLeft, range(100), clip=True, identity="same")
    assert peak_bytes(lambda: evaluate([trial], journal=tmp_path / "journal")) < 15 * len(clip)


def test_a_line_that_a_kill_tore_is_played_again_wherever_it_ends(tmp_path):
    trial, file = (
        Trial("left", "pole", JudgedPole, PushesLeft, range(2), identity="a"),
        tmp_path / "j",
    )
    evaluate([trial], journal=file)
    whole = file.read_bytes()
    for cut in range(whole.index(b"\n") + 2, len(whole) - 1, 23):
        file.write_bytes(whole[:cut])
        with pytest.warns(UserWarning, match="line 2 is damaged"):
            evaluate([trial], journal=file)
        with pytest.warns(UserWarning, match="line 2 is damaged"):
            assert [episode.seed for _, episode in Journal(file, Episode).read()] == [0, 1]


def test_a_policy_is_told_only_what_the_mapping_let_through():
    told = []

    class Flails(RandomPolicy):
        def act_rows(self, observations, prev_actions=None):
            told.append(prev_actions)
            return [{"jump": 1, "camera": [3, 4]}]

    evaluate([Trial("", "", functools.partial(ToyEnv, step_limit=2), lambda env: Flails(), [0])])
    assert told[0] is None
    assert (told[1][0]["jump"], told[1][0]["camera"].tolist()) == (0, [0, 4])


def test_a_second_report_keeps_the_first(tmp_path):
    for title in ("first", "second"):
        Report(title, "", {}, {}, [Episode("a", "b", 0, True, seconds=1)]).write(tmp_path)
    titles = {json.loads(file.read_text())["title"] for file in tmp_path.rglob("results.json")}
    assert titles == {"first", "second"}


@pytest.mark.parametrize("recovers", [True, False])
def test_an_engine_that_dies_in_episode_40_of_100_is_retried_and_counted_apart(recovers, tmp_path):
    once = tmp_path / "died" if recovers else None
    make_env = functools.partial(ToyEnv, "die", "seed 40", once, step_limit=2, resolution=(64, 36))
    episodes = evaluate(
        [Trial("random", "toy", make_env, lambda env: RandomPolicy(), range(1, 101))]
    )
    total = score(episodes)
    assert [episode.seed for episode in episodes if episode.crashes] == [40]
    assert (len(episodes), total.rate, total.failures) == (100, 1.0, {})
    assert (total.judged, total.crashes, total.unjudged) == (
        (100, 1, 0) if recovers else (99, 3, 1)
    )


@pytest.mark.parametrize("stage", ["_begin", "_advance"])
def test_an_engine_may_die_in_its_very_first_call(stage):
    env = gym.make("CrossView-Doom-v0", task="place_door", resolution=(64, 36), step_limit=3)

    def crash_once(*_):
        delattr(env.unwrapped, stage)
        raise EngineCrashed(stage, "as planned")

    setattr(env.unwrapped, stage, crash_once)
    (episode,) = evaluate([Trial("", "", lambda: env, lambda env: RandomPolicy(), [0])])
    assert (episode.steps, len(episode.crashes)) == (3, 1)


def test_hand_worked_score():
    outcomes = [(True, None)] * 8 + [(False, "timeout"), (False, "wrong_target")]
    total = score([Episode("a", "b", 0, *outcome, steps=30, seconds=0.5) for outcome in outcomes])
    assert (total.rate, total.steps_per_second) == (0.8, 60)
    assert total.interval == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert total.failures == {"timeout": 1, "wrong_target": 1}


def test_users_text_stays_text_and_lost_episodes_still_report(tmp_path, capsys):
    name = "<script>alert(1)</script>[/bold]"
    episodes = [Episode(name, name, 0, crashes=("gone",) * 3)]
    report = Report(name, name, {name: name}, {"policy": name}, episodes)
    report.write(tmp_path)
    report.print()
    assert "<script>" not in (tmp_path / "report.html").read_text()
    assert "[/bold]" in capsys.readouterr().out
    assert json.loads((tmp_path / "results.json").read_text())["episodes"][0]["success"] is None


BLANK = np.zeros((36, 64, 3), np.uint8)
OBS = {"pov": BLANK, "goal_view": BLANK, "goal_mask": BLANK[..., 0], "interaction": 0}


def test_a_clip_draws_the_point_where_the_policy_put_it():
    frame = draw_frame(OBS, SimpleNamespace(point=np.array([0.25, 0.75]), visibility=0.9))
    drawn = np.argwhere(frame[30:].any(axis=-1)).mean(axis=0)
    assert drawn == pytest.approx([0.75 * 180 - 30, 320 + 0.25 * 320], abs=1)


def test_a_long_episodes_clip_is_bounded():
    recorder = ClipRecorder()
    for step in range(700):
        recorder.add({**OBS, "pov": BLANK + np.uint8(step * 37 % 256)}, None)
    assert Image.open(io.BytesIO(recorder.encode())).n_frames == 175
