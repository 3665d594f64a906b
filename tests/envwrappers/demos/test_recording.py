import functools
import signal
import subprocess
import sys

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest

from envwrappers import BUTTONS, EngineCrashed, FlatView, Goal, Interaction
from envwrappers.demos import RecordDemos, VideoWriter, find_demos, read_actions, record_episodes
from envwrappers.demos.annotations import AnnotationWriter, read_annotations
from envwrappers.demos.video import read_frames
from tests.conftest import ROOT
from tests.envwrappers.demos.harness import NoiseEnv, Walker, peak_bytes, record_noise


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("resolution", [(1, 1), (47, 35), (64, 36)])
def test_an_episode_reads_back_exactly(tmp_path, resolution):
    space = NoiseEnv().action_space
    space.seed(0)
    actions = [space.sample() | {"attack": 1} for _ in range(5)]
    recorded, live = record_noise(tmp_path, actions, seed=7, resolution=resolution)
    (demo,) = find_demos(tmp_path)
    assert (demo, demo.metadata) == (recorded, recorded.metadata)
    expected = {"format_version": 2, "task": "noise", "seed": 7, "steps": 5, "success": True}
    expected |= {"terminated": True, "truncated": False, "complete": True}
    assert demo.metadata.items() >= expected.items()

    np.testing.assert_array_equal(list(demo.frames()), [obs["pov"] for obs, _, _ in live])
    for step, action, (obs, _, _) in zip(demo.steps(pytest.fail), actions, live[:-1], strict=True):
        np.testing.assert_array_equal(step.frame, obs["pov"])
        np.testing.assert_equal(step.action, action)
    for note, (obs, reward, info) in zip(demo.annotations(), live, strict=True):
        np.testing.assert_equal((note.reward, note.info), (reward, info))
        np.testing.assert_equal(
            (note.goal.view, note.goal.mask), (obs["goal_view"], obs["goal_mask"])
        )
    demo.delete()
    assert contents(tmp_path) == {}


def test_ffmpeg_itself_reads_our_video_as_h264_at_20_frames_a_second(tmp_path):
    demo, live = record_noise(tmp_path, [{}] * 3)
    header, *frames = imageio_ffmpeg.read_frames(str(demo.video))
    assert (header["codec"], header["fps"], header["size"]) == ("h264", 20, (47, 35))
    assert frames == [obs["pov"].tobytes() for obs, _, _ in live]


def test_goals_changed_in_mid_episode_are_kept(tmp_path):
    game = NoiseEnv()
    with RecordDemos(game, tmp_path) as env:
        env.reset(seed=0)
        env.step({})
        second = Goal(game.picture(), game.mask(), "hunt")
        for goal in (second, Goal(second.view, second.mask, "use"), None):
            game.set_goal(goal)
            env.step({})
    goals = [note.goal for note in env.last_demo.annotations()]
    assert [goal.interaction.name for goal in goals] == ["MINE", "MINE", "HUNT", "USE", "NONE"]
    assert goals[0] is goals[1] and not goals[4].view.any()
    np.testing.assert_equal((goals[3].view, goals[3].mask), (second.view, second.mask))


def test_a_lost_tracking_mask_and_info_that_json_cannot_hold_do_no_harm(tmp_path):
    obs, _ = NoiseEnv().reset(seed=0)
    writer = AnnotationWriter(tmp_path / "a.zip")
    writer.add(
        obs | {"goal_mask": 0 * obs["goal_mask"]}, 0.0, {"odd": object(), "in_cave": np.True_}
    )
    writer.close()
    (note,) = read_annotations(tmp_path / "a.zip")
    assert note.goal.interaction is Interaction.MINE and not note.goal.mask.any()
    assert note.info == {"in_cave": True}


def test_a_flipped_bit_in_the_annotations_is_harmless_or_named(tmp_path):
    demo, live = record_noise(tmp_path, [{}], resolution=(1, 1))
    whole, complaints = demo.annotations_file.read_bytes(), []
    for position in range(whole.index(b"PK\1\2"), len(whole)):  # The list of members.
        damaged = bytearray(whole)
        damaged[position] ^= 1
        demo.annotations_file.write_bytes(damaged)
        try:
            np.testing.assert_equal([x.info for x in demo.annotations()], [x[2] for x in live])
        except ValueError as error:
            complaints.append(str(error))
    assert complaints and all(demo.annotations_file.name in each for each in complaints)


def test_nothing_is_replaced_and_any_task_name_stays_inside_the_folder(tmp_path):
    first, _ = record_noise(tmp_path, [{"jump": 1}], task="../a.b c")
    before = contents(tmp_path)
    second, _ = record_noise(tmp_path, [{"use": 1}], task="../a.b c")
    assert (first.name, second.name) == ("_a_b_c-0000000", "_a_b_c-0000000-2")
    assert contents(tmp_path).items() > before.items()


def test_an_episode_cut_short_on_purpose_is_kept_and_marked(tmp_path):
    with RecordDemos(NoiseEnv(step_limit=3), tmp_path) as env:
        for seed, steps in enumerate([3, 0, 1, 2, 2]):
            env.reset(seed=seed)
            for _ in range(steps):
                with pytest.raises(ValueError, match="Unknown action keys"):
                    env.step({"fly": 1})
                env.step({"forward": 1})
            if seed == 3:
                env.discard_episode()
    keys = ("seed", "steps", "complete", "truncated", "failure")
    assert [tuple(demo.metadata[key] for key in keys) for demo in find_demos(tmp_path)] == [
        (0, 3, True, True, "timeout"),
        (2, 1, False, True, None),
        (4, 2, False, True, None),
    ]


@pytest.mark.parametrize("error", [KeyboardInterrupt, EngineCrashed])
def test_an_interrupted_episode_leaves_nothing(tmp_path, error):
    def play():
        with RecordDemos(NoiseEnv(crashes=error is EngineCrashed), tmp_path) as env:
            env.reset(seed=0)
            for _ in range(3):
                env.step({})
            raise KeyboardInterrupt

    with pytest.raises(error):
        play()
    assert contents(tmp_path) == {}


def test_the_steps_before_a_crash_are_kept_on_request(tmp_path):
    with RecordDemos(NoiseEnv(crashes=1), tmp_path, keep_on_error=True) as env:
        env.reset(seed=0)
        env.step({}), env.step({})
        with pytest.raises(EngineCrashed):
            env.step({})
    (demo,) = find_demos(tmp_path, pytest.fail)
    assert (len(list(demo.steps(pytest.fail))), demo.metadata["complete"]) == (2, False)


def test_a_kill_loses_only_the_current_episode_and_the_next_run_tidies_up(tmp_path):
    script = """if True:
        import os, sys
        from envwrappers.demos import record_episodes
        from tests.envwrappers.demos.harness import NoiseEnv, Walker
        class Doomed(NoiseEnv):
            def _advance(self, action):
                if self.np_random_seed == 1 and self.steps == 3:
                    os.kill(os.getpid(), 9)
                return super()._advance(action)
        record_episodes(Doomed, Walker, range(3), sys.argv[1])"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT)
    assert ended.returncode == -signal.SIGKILL
    (survivor,) = find_demos(tmp_path, pytest.fail)
    assert len(list(survivor.steps(pytest.fail))) == 4
    assert len(list(tmp_path.rglob("*.mp4"))) == len(list(tmp_path.rglob("*.jsonl"))) == 1
    (draft,) = tmp_path.glob(".*draft*")
    RecordDemos(NoiseEnv(), tmp_path)
    assert not (draft / "actions").exists()


def test_a_vector_of_environments_records_into_one_folder(tmp_path):
    envs = gym.vector.SyncVectorEnv([lambda: RecordDemos(NoiseEnv(length=2), tmp_path)] * 2)
    envs.reset(seed=[5, 5])
    RecordDemos(NoiseEnv(), tmp_path)  # Must leave the live drafts alone.
    action = {name: np.array([0, 1]) for name in BUTTONS} | {"camera": np.zeros((2, 2))}
    for _ in range(3):
        envs.step(action)
    envs.close()
    jumps = [[each["jump"] for each in read_actions(x.actions_file)] for x in find_demos(tmp_path)]
    assert jumps == [[0, 0], [1, 1]]


def test_the_wrapper_goes_inside_those_that_change_the_interface(tmp_path):
    with pytest.raises(ValueError, match="Put it inside"):
        RecordDemos(FlatView(NoiseEnv()), tmp_path)


def test_recording_seeds_resumes_and_tells_tasks_apart(tmp_path):
    record_episodes(NoiseEnv, Walker, [1], tmp_path)
    before = contents(tmp_path)
    demos = record_episodes(lambda: NoiseEnv(crashes=2), Walker, np.arange(2), tmp_path)
    assert [demo.name for demo in demos] == ["noise-0000000", "noise-0000001"]
    assert demos == find_demos(tmp_path) and contents(tmp_path).items() > before.items()
    (other,) = record_episodes(functools.partial(NoiseEnv, "other"), Walker, [1], tmp_path)
    assert other.name == "other-0000001"
    with pytest.raises(EngineCrashed):
        record_episodes(lambda: NoiseEnv(crashes=3), Walker, [2], tmp_path)
    assert len(contents(tmp_path)) == 3 * 4


def test_neither_recording_nor_reading_holds_the_frames(tmp_path):
    def record_and_read():
        make_env = functools.partial(NoiseEnv, length=100, resolution=(160, 90))
        (demo,) = record_episodes(make_env, Walker, [0], tmp_path)
        assert sum(1 for _ in demo.steps()) == 100
        demo.delete()

    assert peak_bytes(record_and_read) < 100 * 160 * 90 * 3 / 2


@pytest.mark.parametrize("size", [(32, 18), (33, 17)])
def test_a_compact_video_keeps_its_size_and_colours(tmp_path, size):
    frame = np.full((*size[::-1], 3), (200, 90, 20), np.uint8)
    with VideoWriter(tmp_path / "new/-a %d: b.mp4") as video:
        video.add(frame)
        with pytest.raises(ValueError, match="This video's frames are"):
            video.add(frame[1:])
        assert not video.path.exists()
    (found,) = read_frames(video.path)
    np.testing.assert_allclose(found.astype(int), frame, atol=5)


def test_a_failed_ffmpeg_is_an_error_and_leaves_no_video(tmp_path):
    video = VideoWriter(tmp_path / "a.mp4", fps=0)
    with pytest.raises(OSError, match="ffmpeg could not write"), video:
        video.add(np.zeros((360, 640, 3), np.uint8))
    assert contents(tmp_path) == {}
