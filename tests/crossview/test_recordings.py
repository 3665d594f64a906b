"""``crossview record``, ``demos`` and ``run``, on real ViZDoom."""

import json
import shutil
from dataclasses import dataclass

import gymnasium as gym
import minari
import numpy as np
import pytest

import policies
from crossview.cli import main
from envwrappers.demos import find_demos
from envwrappers.demos.video import read_frames
from policies import checkpoints
from tests.envwrappers.demos.harness import basalt_line, record_noise, turning_lines, write_segment

SMALL = ["--task", "mine_emerald", "--resolution", "128", "72"]


def summary(capsys):
    return {line[:16].strip(): line[16:] for line in capsys.readouterr().out.splitlines()}


def test_the_teacher_is_recorded_and_its_actions_replay_to_the_same_frames(tmp_path, capsys):
    command = ["record", *SMALL, "--out", str(tmp_path), "--env-options", "target_mask=true"]
    main([*command, "--episodes", "1"])
    first_written = find_demos(tmp_path)[0].video.stat().st_mtime_ns
    main([*command, "--episodes", "2"])
    assert "2 of 2 succeeded." in capsys.readouterr().out
    first, second = find_demos(tmp_path)
    assert first.video.stat().st_mtime_ns == first_written

    options = {"task": "mine_emerald", "resolution": (128, 72), "target_mask": True}
    with gym.make("CrossView-Doom-v0", **options) as env:
        obs, info = env.reset(seed=second.metadata["seed"])
        for step, note in zip(second.steps(pytest.fail), second.annotations(), strict=False):
            np.testing.assert_array_equal(step.frame, obs["pov"])
            np.testing.assert_array_equal(note.info["target_mask"], info["target_mask"])
            assert note.info["pose"] == info["pose"]
            obs, *_, info = env.step(step.action)
    assert info["success"]

    main(["demos", str(tmp_path), "--strict"])
    expected = {"Tasks": "mine_emerald (2)", "Outcomes": "success (2)", "Seeds": "0 to 1"}
    assert summary(capsys).items() >= (expected | {"Problems": "none"}).items()
    second.annotations_file.write_bytes(b"cut")
    main(["demos", str(tmp_path)])
    assert summary(capsys)["Problems"] == "bad_side_file (1)"


def test_another_policy_is_recorded_and_its_failures_are_counted(tmp_path, capsys):
    flags = ["--policy", "random", "--step-limit", "3", "--episodes", "1", "--compact"]
    main(["record", *SMALL, *flags, "--out", str(tmp_path)])
    assert "0 of 1 succeeded (1 timeout)." in capsys.readouterr().out
    (demo,) = find_demos(tmp_path)
    assert demo.metadata.items() >= {"agent": "random", "steps": 3, "lossless": False}.items()


def test_a_game_with_no_judge_is_neither_won_nor_lost(tmp_path, capsys):
    flags = ["--policy", "random", "--step-limit", "2", "--episodes", "1", "--out", str(tmp_path)]
    main(["record", *SMALL[2:], *flags, "--env-options", "scenario=health_gathering"])
    (demo,) = find_demos(tmp_path)
    reward = sum(note.reward for note in demo.annotations())
    said = capsys.readouterr().out
    assert f"1 not judged, with a mean return of {reward:g}." in said and "succeeded" not in said
    main(["demos", str(tmp_path)])
    assert summary(capsys)["Outcomes"] == "not judged (1)"


def test_an_option_spelled_out_as_its_default_is_the_same_game(tmp_path):
    command = ["record", *SMALL, "--step-limit", "2", "--episodes", "1", "--out", str(tmp_path)]
    main(command)
    main([*command, "--env-options", "viewpoint=side"])
    assert len(find_demos(tmp_path)) == 1


def test_play_that_the_page_has_yet_to_keep_is_not_counted(tmp_path, capsys):
    for name in ("undecided/a", "undecided/b", "recordings/log/c"):
        demo, _ = record_noise(tmp_path / name.rpartition("/")[0], [{}])
        demo.metadata_file.write_text(json.dumps(demo.metadata | {"menu_task": "log"}))
    main(["demos", str(tmp_path), "--strict"])
    said = summary(capsys)
    assert said["Demonstrations"] == "1 usable of 1" and said["Undecided"].startswith("2 more")
    assert len(find_demos(tmp_path / "undecided")) == 2


def test_more_episodes_than_the_limit_are_refused(tmp_path):
    with pytest.raises(SystemExit, match="at most 1,000,000"):
        main(["record", "--episodes", str(10**12), "--out", str(tmp_path)])


def test_a_folder_is_summarised_and_its_damage_is_named(tmp_path, capsys):
    lines = [basalt_line(0, keys=["w"]), b"{", basalt_line(2, gui=True), basalt_line(3, dx=1)]
    write_segment(tmp_path / "6.13/[red]\x1b", lines)
    with pytest.raises(SystemExit, match="1"):
        main(["demos", str(tmp_path), "--strict"])
    said = capsys.readouterr().out
    assert "[red]\\x1b.jsonl, line 2: it is cut off" in said
    for fact in ("1 usable of 1", "3 (0:00:00 of play)", "forward 33.3%", "64x36 (1)", "6.13 (1)"):
        assert fact in said


def test_a_folder_is_exported(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    write_segment(tmp_path / "demos/a", turning_lines(2))
    main(["demos", str(tmp_path / "demos"), "--minari", "a-v0", "--resolution", "8", "6"])
    assert minari.load_dataset("a-v0")[0].observations["pov"].shape == (3, 6, 8, 3)


def test_a_run_saves_a_video_and_replaces_none(tmp_path, capsys):
    (tmp_path / "a.mp4").write_text("mine")
    main(["run", *SMALL, "--out", str(tmp_path / "a.mp4")])
    frames = list(read_frames(tmp_path / "a-2.mp4"))
    assert f"Seed 1000000: success after {len(frames) - 1} steps" in capsys.readouterr().out
    assert frames[0].shape == (72, 128, 3) and (tmp_path / "a.mp4").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2


@dataclass(frozen=True)
class Choice:
    frame: np.int64
    trigger: str | None


class TracingPolicy(policies.RandomPolicy):
    """Is interrupted at its sixth action."""

    actions = 0

    def reset(self, seed=None):
        self.trace = []

    def act_rows(self, observations, prev_actions=None):
        if self.actions == 5:
            raise KeyboardInterrupt
        self.trace.append(Choice(np.int64(self.actions), None if self.trace else "start"))
        self.actions += 1
        return super().act_rows(observations, prev_actions)


def test_a_trace_is_saved_beside_the_video_even_after_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setattr(policies, "load", lambda source: TracingPolicy())
    flags = ["--policy", "tracing", "--step-limit", "3", "--episodes", "2", "--seed", "8"]
    with pytest.raises(SystemExit, match="130"):
        main(["run", *SMALL, *flags, "--out", str(tmp_path)])
    lines = map(json.loads, (tmp_path / "play.trace.jsonl").read_text().splitlines())
    assert [(x["seed"], x["step"], x["frame"], x["trigger"]) for x in lines] == [
        (8, 0, 0, "start"),
        (8, 1, 1, None),
        (8, 2, 2, None),
        (9, 0, 3, "start"),
        (9, 1, 4, None),
    ]
    assert len(list(read_frames(tmp_path / "play.mp4"))) == 4 + 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task fly", "fly"),
        ("--env quake", "Unknown engine"),
        ("--env desktop --task fly", "has no tasks"),
        ("--env minetest --env-options colour=red", "no option 'colour'.*step_limit"),
        ("--env-options viewpoint", "NAME=VALUE"),
        ("--env-options deadline_s=soon", "cannot use these options"),
        ("--env-options resolution=[4,3]", "set by a flag"),
        ("--env-options scenario=basic", "Choose another player"),
        ("--policy-options device=cpu", "takes no"),
        ("--policy random --policy-options speed=2", "speed"),
        ("--episodes 0", "at least 1"),
        ("--seed -1", "0 or more"),
    ],
)
@pytest.mark.parametrize("command", ["record", "run"])
def test_a_mistake_is_explained_before_anything_is_written(tmp_path, command, flags, cause):
    with pytest.raises(SystemExit, match=f"Error: .*{cause}"):
        main([command, *flags.split(), "--out", str(tmp_path / "out")])
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_with_other_settings_is_another_agent(tmp_path):
    agent = shutil.copytree(checkpoints.locate("vpt-nano"), tmp_path / "agent")
    flags = ["--step-limit", "1", "--resolution", "64", "36", "--episodes", "1"]
    config, counts = json.loads((agent / "config.json").read_text()), []
    for temperature in (1.0, 1.0, 0.1):
        config["settings"]["temperature"] = temperature
        (agent / "config.json").write_text(json.dumps(config))
        main(["record", "--policy", str(agent), *flags, "--out", str(tmp_path / "play")])
        counts.append(len(find_demos(tmp_path / "play")))
    assert counts == [1, 1, 2]
