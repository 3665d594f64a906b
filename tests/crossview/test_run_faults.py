"""``crossview run`` in real ViZDoom, under a kill, a full disk and a long episode."""

import dataclasses
import functools
import json

import pytest

import policies
from crossview.cli import main
from envwrappers.demos.video import read_frames
from tests.envwrappers.demos.harness import NoiseEnv, peak_bytes
from tests.faults import kill_midway

RUN = ["run", "--task", "mine_emerald", "--resolution", "128", "72", "--policy", "random"]


def frames_in(video):
    return sum(1 for _ in read_frames(video))


def test_a_killed_run_leaves_its_video_under_another_name_that_the_next_run_spares(tmp_path):
    partial = tmp_path / "play.mp4.partial"
    endless = [*RUN, "--out", tmp_path, "--episodes", 1000]
    kill_midway(main, endless, lambda: partial.exists() and partial.stat().st_size)
    assert list(tmp_path.iterdir()) == [partial] and (frames := frames_in(partial))
    main([*RUN, "--out", str(tmp_path), "--step-limit", "3"])
    assert (frames_in(partial), frames_in(tmp_path / "play-2.mp4")) == (frames, 4)


class Tracer(policies.RandomPolicy):
    trace = ({"note": "x" * 3000},) * 10


@pytest.fixture
def traced_noise(monkeypatch):
    monkeypatch.setattr(policies, "load", lambda *_: Tracer())
    monkeypatch.setattr(
        "crossview.playing.Game.make",
        lambda game, target_mask: NoiseEnv(length=game.step_limit, resolution=(16, 16)),
    )


def test_a_full_disk_is_named_and_leaves_only_whole_files(disk, traced_noise):
    command = [*RUN, "--out", str(disk.folder), "--step-limit", "3"]
    for pages in (0, 4, 8):  # The trace alone needs eight.
        with disk.with_room_for(pages * 4096), pytest.raises(SystemExit, match="No space") as ended:
            main(command)
        assert str(disk.folder) in str(ended.value)
        for file in disk.folder.iterdir():
            if file.suffix == ".mp4":
                assert frames_in(file) == 4
            else:
                assert len([*map(json.loads, file.read_text().splitlines())]) == 10
            file.unlink()


def test_memory_grows_with_neither_steps_nor_episodes(tmp_path, traced_noise):
    def run(steps, episodes):
        main([*RUN, "--out", str(tmp_path), f"--step-limit={steps}", f"--episodes={episodes}"])

    short, long = (peak_bytes(functools.partial(run, *size)) for size in [(10, 2), (60, 12)])
    assert long - short < 100_000


def test_a_game_with_no_judge_is_summed_up_by_its_return(tmp_path, monkeypatch, capsys):
    class Unjudged(NoiseEnv):
        has_judge = False

        def _advance(self, action):
            return dataclasses.replace(super()._advance(action), reward=1.5)

    monkeypatch.setattr(
        "crossview.playing.Game.make",
        lambda *_, **__: Unjudged(length=4, resolution=(16, 16)),
    )
    main(["run", "--policy", "random", "--episodes", "2", "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "Nothing judges this play. The mean return is 6." in printed
    assert "succe" not in printed.replace(str(tmp_path), "")
