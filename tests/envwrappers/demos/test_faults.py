"""Real kills and a really full disk under the recorder and the export."""

import functools
import signal

import minari
import numpy as np
import psutil
import pytest

from envwrappers.demos import RecordDemos, export_minari, find_demos, record_episodes
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.demos.folders import scan
from envwrappers.demos.video import read_frames
from tests.envwrappers.demos.harness import NoiseEnv, Walker, peak_bytes, record_noise
from tests.forks import in_a_fork, killed_before_each_move
from tests.processes import wait_until


def play(env, steps):
    env.reset(seed=0)
    for step in range(steps):
        env.step({"camera": (0, step)})


def check_is_the_start_of_the_play(demo):
    """Compare with the game itself, and return the number of steps."""
    steps = demo.metadata["steps"]
    game = NoiseEnv(length=10**6)
    live = [game.reset(seed=0), *(game.step({})[::4] for _ in range(steps))]
    np.testing.assert_array_equal(list(demo.frames()), [obs["pov"] for obs, _ in live])
    assert [step.action["camera"][1] for step in demo.steps(pytest.fail)] == list(range(steps))
    masks = [note.info["target_mask"] for note in demo.annotations()]
    np.testing.assert_array_equal(masks, [info["target_mask"] for _, info in live])
    assert demo.metadata["total_reward"] == pytest.approx(sum(range(steps)) / 3)
    return steps


@pytest.mark.parametrize("keep", [False, True])
def test_a_kill_while_an_episode_is_published_leaves_it_once_or_not_at_all(tmp_path, keep):
    def record(number):
        folder = tmp_path / str(number)
        return lambda: play(RecordDemos(NoiseEnv(length=3), folder, keep_on_error=keep), 3)

    outcomes = []
    for number in killed_before_each_move(record, ("os.rename", "shutil.rmtree")):
        folder = tmp_path / str(number)
        shown = [check_is_the_start_of_the_play(x) for x in scan(folder, lambda problem: None)]
        remove_dead_drafts(folder)
        demos = scan(folder, pytest.fail)
        outcomes.append([check_is_the_start_of_the_play(demo) for demo in demos])
        assert len(list(folder.glob("[!.]*"))) == 4 * len(demos)
        assert keep or outcomes[-1] == shown  # Or a retry of its seed would double it.
    # With ``keep``: before the first frame, before the seal, at each of four moves, and after.
    assert outcomes == ([[], [2], *[[3]] * 5] if keep else [*[[]] * 6, [3]])


@pytest.mark.parametrize("with_ffmpeg", [False, True])
def test_a_persons_play_outlasts_a_kill(tmp_path, with_ffmpeg):
    def play_and_die():
        env = RecordDemos(NoiseEnv(length=99), tmp_path, keep_on_error=True)
        play(env, 70)
        wait_until(lambda: frames_on_disk() >= 40, "ffmpeg has caught up")
        for process in [*psutil.Process().children() * with_ffmpeg, psutil.Process()]:
            process.kill()

    def frames_on_disk():
        return sum(1 for video in tmp_path.glob(".*/video") for _ in read_frames(video))

    assert in_a_fork(play_and_die) == -signal.SIGKILL
    wait_until(lambda: with_ffmpeg or frames_on_disk() >= 70, "ffmpeg has finished")
    assert scan(tmp_path, pytest.fail) == []
    if not with_ffmpeg:  # Killing the rescue too, again and again, doubles nothing.
        for _ in killed_before_each_move(lambda _: lambda: remove_dead_drafts(tmp_path)):
            assert len(scan(tmp_path, lambda problem: None)) <= 1
    RecordDemos(NoiseEnv(), tmp_path)
    (demo,) = find_demos(tmp_path, pytest.fail)
    assert check_is_the_start_of_the_play(demo) >= (39 if with_ffmpeg else 66)
    assert not demo.metadata["complete"] and len(list(tmp_path.iterdir())) == 4


def test_a_persons_play_outlasts_a_full_disk(disk):
    env = RecordDemos(NoiseEnv(length=10**6), disk.folder, keep_on_error=True)
    play(env, 70)
    (video,) = wait_until(lambda: list(disk.folder.glob(".*/video")), "ffmpeg has started")
    wait_until(lambda: sum(1 for _ in read_frames(video)) >= 40, "ffmpeg has caught up")
    with disk.with_room_for(0):
        with pytest.raises(OSError, match=f"(?s){disk.folder}.*No space|No space.*{disk.folder}"):
            [env.step({"camera": (0, step)}) for step in range(70, 200)]
        remove_dead_drafts(disk.folder)
        assert scan(disk.folder, pytest.fail) == []
    env.close()
    RecordDemos(NoiseEnv(), disk.folder)
    (demo,) = find_demos(disk.folder, pytest.fail)
    assert check_is_the_start_of_the_play(demo) >= 39


def test_a_disk_that_fills_at_any_point_is_named_and_leaves_nothing(disk):
    first, _ = record_noise(disk.folder, [{}])
    files = set(disk.folder.iterdir())
    for pages in (0, 2, 4, 8, 11, 13, 15):
        with disk.with_room_for(pages * 4096), pytest.raises(OSError, match="No space") as caught:
            record_noise(disk.folder, [{}] * 3, seed=1)
        assert str(disk.folder) in str(caught.value) and set(disk.folder.iterdir()) == files
    second, _ = record_noise(disk.folder, [{}] * 3, seed=1)
    assert find_demos(disk.folder, pytest.fail) == [first, second]


def test_an_export_outlasts_kills_and_a_full_disk(tmp_path, disk, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(disk.folder))
    demos = [record_noise(tmp_path, [{}] * 3, seed)[0] for seed in range(2)]

    def check(name):
        episodes = list(minari.load_dataset(name).iterate_episodes())
        expected = [list(demo.frames()) for demo in demos]
        np.testing.assert_array_equal([each.observations["pov"] for each in episodes], expected)
        assert not list(disk.folder.glob(".*"))

    for kilobytes in (0, 100, 280, 330, 500, 100, 300):
        with disk.with_room_for(kilobytes * 1024), pytest.raises(OSError, match="No space left"):
            export_minari(tmp_path, "full-v0")
        assert minari.list_local_datasets() == {}
    export_minari(tmp_path, "full-v0")
    check("full-v0")

    def export(number):
        return functools.partial(export_minari, tmp_path, f"killed-v{number}")

    for number in killed_before_each_move(export, ("os.rename", "shutil.rmtree")):
        if f"killed-v{number}" in minari.list_local_datasets():
            with pytest.raises(ValueError, match="exists"):
                export(number)()
        else:
            export(number)()
        check(f"killed-v{number}")


def test_memory_does_not_grow_with_an_episodes_length(tmp_path):
    def record_and_read(length):
        make_env = functools.partial(NoiseEnv, length=length, resolution=(2, 2))
        (demo,) = record_episodes(make_env, Walker, [0], tmp_path)
        assert sum(1 for _ in zip(demo.steps(), demo.annotations(), strict=False)) == length
        demo.delete()

    short, long = (peak_bytes(functools.partial(record_and_read, steps)) for steps in (100, 400))
    assert long - short < 100_000
