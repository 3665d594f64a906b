import functools
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from benchmarks.clips import ClipRecorder, draw_frame
from benchmarks.evaluator import Episode, Trial, evaluate
from benchmarks.journal import Journal
from benchmarks.report import Report
from benchmarks.scores import score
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


def test_an_unjudged_environment_is_refused_and_finished_episodes_are_kept(tmp_path):
    judged = Trial("left", "pole", JudgedPole, PushesLeft, range(3))
    unjudged = replace(judged, make_env=functools.partial(gym.make, "CartPole-v1"))
    with pytest.raises(ValueError, match="no judge"):
        evaluate([judged, unjudged], journal=tmp_path / "journal")
    lines = (tmp_path / "journal").read_text().splitlines()
    assert [json.loads(line)["seed"] for line in lines] == [0, 1, 2]


def test_resuming_holds_no_clip_that_is_not_wanted(tmp_path):
    journal, clip = Journal(tmp_path / "journal"), bytes(100_000)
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
            assert [episode.seed for _, episode in Journal(file).read()] == [0, 1]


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
