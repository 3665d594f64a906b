"""STEVE-1 and GROOT-1 in the commands, in real Doom."""

import json

import gymnasium as gym
import numpy as np
import pytest

import policies
from benchmarks.core.controls import Controlled
from benchmarks.core.task_prompts import TaskPrompts, TaskPromptSettings, task_text
from benchmarks.experiments import interaction12
from crossview.cli import main
from envwrappers.demos import VideoWriter
from envwrappers.rollout import Rollout
from envwrappers.tasks import IMITATION5, INTERACTION12
from tests.policies.prompted import tiny
from tests.policies.vpt.tiny import frames

SEED = 1_000_000
SHORT = ["--task", "interact_chest", "--step-limit", "3"]


@pytest.fixture(scope="module")
def steve1(tmp_path_factory):
    return str(tiny.write_steve1(tmp_path_factory.mktemp("steve1")))


@pytest.fixture(scope="module")
def groot(tmp_path_factory):
    return str(tiny.write_groot(tmp_path_factory.mktemp("groot")))


@pytest.fixture(scope="module")
def env():
    with gym.make("CrossView-Doom-v0", task="interact_chest", resolution=(256, 144)) as engine:
        yield Controlled(engine)


def prompts_given(source, env, monkeypatch, resets, **settings):
    policy, given = policies.load(source), []

    def note(text=None, video=None):
        given.append(text or (video if hasattr(video, "name") else np.stack([*video])))

    monkeypatch.setattr(policy, "set_prompt", note)
    wrapped = TaskPrompts(env, policy, settings=TaskPromptSettings(**settings))
    return given, [wrapped.reset(**each)[0]["pov"] for each in resets]


def write_video(file, seed=0):
    file.parent.mkdir(parents=True, exist_ok=True)
    with VideoWriter(file) as writer:
        writer.add(frames(seed=seed))
    return file


def test_the_video_is_the_teachers_in_that_scene_or_in_another(groot, env, monkeypatch):
    resets = [{"seed": SEED}, {"seed": SEED, "options": {"control": "decoy"}}]
    videos, firsts = prompts_given(groot, env, monkeypatch, resets)
    for video, decoy in zip(videos, (False, True), strict=True):
        rollout, teacher = Rollout(env, SEED), env.unwrapped.make_teacher(decoy)
        teacher.reset(seed=SEED)
        np.testing.assert_array_equal(firsts[decoy], rollout.obs["pov"])
        np.testing.assert_array_equal(video, [x.seen["pov"] for x in rollout.run(teacher.act)])
        assert rollout.success is not decoy
    (other,), (first,) = prompts_given(
        groot, env, monkeypatch, resets[:1], prompt_from="other-scene"
    )
    assert np.array_equal(first, firsts[0]) and not np.array_equal(other[0], first)


def test_texts_and_references_follow_the_task(steve1, groot, env, monkeypatch, tmp_path):
    resets = [{"seed": SEED}, {"seed": SEED + 1}]
    files = [
        write_video(tmp_path / x) for x in ("interact_chest/human/a.MP4", "interact_chest.mp4")
    ]
    write_video(tmp_path / "interact_chest_2.mp4")
    given = prompts_given(groot, env, monkeypatch, resets, references=tmp_path)[0]
    assert {*given} == {*files}
    given = prompts_given(steve1, env, monkeypatch, resets[:1], references=tmp_path)[0]
    assert given == ["open the chest"]
    assert len({task_text(task, {}, {}) for task in (*INTERACTION12, *IMITATION5)}) == 17


def test_a_changed_reference_is_another_piece_of_work(groot, tmp_path):
    settings, policy = TaskPromptSettings(references=tmp_path), policies.load(groot)
    file = write_video(tmp_path / "tool_fire.mp4")
    before = settings.identity(policy, "tool_fire")
    write_video(tmp_path / "new.mp4", seed=1).replace(file)
    assert settings.identity(policy, "tool_fire") != before


def test_the_benchmark_keeps_only_the_controls_that_change_the_prompt(steve1, groot):
    def conditions(policy):
        controls = ("decoy", "no-goal", "wrong-interaction")
        flags = {"task": ("interact_chest",), "episodes": 1, "step_limit": 2, "workers": 1}
        report = interaction12.run(interaction12.Settings(policy=policy, control=controls, **flags))
        assert "sees no goal" in report.caveat
        return [episode.condition for episode in report.episodes]

    assert conditions(steve1) == ["policy (side)"]
    assert conditions(groot) == ["policy (side)", "decoy (side)"]


def test_compare_prompts_each_in_its_own_way(steve1, groot, tmp_path):
    flags = [*SHORT, "--episodes", "1", "--workers", "1", "--no-controls", "--out", str(tmp_path)]
    main(["compare", steve1, groot, "nano", "--names", "steve", "groot", "nano", *flags])
    episodes = json.loads((tmp_path / "results.json").read_text())["episodes"]
    assert [(x["condition"], x["steps"]) for x in episodes] == [
        (name, 3) for name in ("steve", "groot", "nano")
    ]


def test_run_says_what_the_policy_was_told(steve1, tmp_path, capsys):
    main(["run", "--policy", steve1, *SHORT, "--prompt-text", "dig", "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "follows the text that was given" in printed and "after 3 steps" in printed


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run --policy random --prompt-text dig", "Only STEVE-1 and GROOT-1"),
        ("run --policy GROOT --prompt-text dig", "--prompt-text would go unused"),
        ("run --policy GROOT --click 5 5", "sees no goal"),
        ("run --policy GROOT --references absent", "no hunt_fence.mp4"),
        ("run --policy GROOT --env-options scenario=basic", "--references or --prompt-video"),
        ("record --policy GROOT --episodes 1", "--policy-options video=FILE"),
    ],
)
def test_a_wrong_prompt_is_refused(groot, tmp_path, capsys, command, cause):
    words = [groot if word == "GROOT" else word for word in command.split()]
    with pytest.raises(SystemExit) as ended:
        main([*words, "--out", str(tmp_path)])
    assert cause in f"{ended.value}{capsys.readouterr().err}"
