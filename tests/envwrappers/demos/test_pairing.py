"""Files as other recorders write them. Each frame and each action tells its own number."""

import json
import subprocess

import imageio_ffmpeg
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwrappers import BUTTONS
from envwrappers.demos import find_demos, read_actions
from envwrappers.demos.pairing import Timing, pair
from envwrappers.demos.video import read_frames
from tests.envwrappers.demos.harness import basalt_line, turning_lines


def write(video, lines, frames, fps=20, *options):
    """Frame i is a grey of 2 i."""
    video.with_suffix(".jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    pixels = b"".join(bytes([2 * number]) * (16 * 16 * 3) for number in range(frames))
    source = f"-v error -f rawvideo -pix_fmt rgb24 -s 16x16 -r {fps} -i - -c:v libx264rgb -qp 0"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *source.split(), *options, video]
    subprocess.run(command, input=pixels, check=True)


def retimed(filters):
    return "-vf", f"settb=1/1000,{filters}", "-fps_mode", "passthrough", "-enc_time_base", "1/1000"


def number_of(frame):
    return int(frame[0, 0, 0]) // 2


def read(folder):
    """Return the frame's number for each action's number, and the problems."""
    problems = []
    (demo,) = find_demos(folder, problems.append)
    steps = list(demo.steps(problems.append))
    frames, actions = list(demo.frames()), list(demo.actions(lambda _: None))
    for step in steps:
        np.testing.assert_equal(
            (step.frame, step.action), (frames[step.index], actions[step.index])
        )
    assert [*map(number_of, demo.frames(7))] == [*map(number_of, frames[7:])]
    return {round(x.action["camera"][1] / 3): number_of(x.frame) for x in steps}, problems


def kinds(problems):
    return [problem.kind for problem in problems]


@pytest.mark.parametrize(("name", "fps"), [("a.mp4", 60), ("a.mkv", 30), ("a.MOV", 20)])
def test_a_screen_recording_is_paired_by_time(tmp_path, name, fps):
    write(tmp_path / name, turning_lines(20), fps, fps)
    shown, problems = read(tmp_path)
    assert problems == [] and list(shown) == list(range(20))
    assert all(abs(frame / fps - step / 20) <= 0.5 / fps + 1e-9 for step, frame in shown.items())


def test_the_lines_own_clock_counts_where_they_have_one(tmp_path):
    times_ms = [50 * tick + 500 * (tick >= 10) for tick in range(20)]
    lines = [x | {"milli": 1.7e12 + ms} for x, ms in zip(turning_lines(20), times_ms, strict=True)]
    write(tmp_path / "a.mp4", lines, 90, 60)
    assert read(tmp_path) == ({step: ms * 60 // 1000 for step, ms in enumerate(times_ms)}, [])


@pytest.mark.parametrize("late_ms", [60, 400])
def test_a_late_frame_costs_nothing(tmp_path, late_ms):
    write(
        tmp_path / "a.mp4", turning_lines(20), 20, 20, *retimed(f"setpts='N*50+{late_ms}*gte(N,5)'")
    )
    assert read(tmp_path) == ({step: step for step in range(20)}, [])
    assert [*map(number_of, read_frames(tmp_path / "a.mp4", 9))] == list(range(9, 20))


@pytest.mark.parametrize(("last", "named"), [(5, "step 5"), (8, "steps 5 to 8")])
def test_the_steps_of_dropped_frames_are_left_out_and_named(tmp_path, last, named):
    write(
        tmp_path / "a.mp4",
        turning_lines(20),
        21,
        20,
        *retimed(f"select='not(between(n,5,{last}))'"),
    )
    shown, (problem,) = read(tmp_path)
    assert shown == {step: step for step in range(20) if not 5 <= step <= last}
    assert problem.kind == "no_frame" and named in problem.message


def test_a_recorder_with_a_frame_for_each_line_at_another_rate_is_paired_by_number(tmp_path):
    write(tmp_path / "a.mp4", turning_lines(30), 30, 30)
    shown, (problem,) = read(tmp_path)
    assert shown == {step: step for step in range(30)} and "30 Hz" in problem.message


@pytest.mark.parametrize(
    "order",
    [
        [*range(4), *range(7, 12)],
        [*range(3, 12)],
        [*range(6), 4, 5, *range(6, 12)],
    ],
    ids=["missing", "missing at the start", "repeated"],
)
def test_lines_go_to_the_frames_of_their_ticks(tmp_path, order):
    write(tmp_path / "a.mp4", [turning_lines(12)[tick] for tick in order], 13)
    shown, problems = read(tmp_path)
    assert shown == {step: step for step in order} and set(kinds(problems)) == {"tick_jump"}


def paired(ticks, frames_ms, times_ms=None):
    """Return each line's frame."""
    timing = Timing(list(range(len(ticks))), list(ticks), times_ms or [None] * len(ticks), False)
    pairing = pair(timing, np.array(frames_ms, float))
    has_frame = {step for step, is_near in enumerate(pairing.is_near) if is_near}
    return [pairing.frames[step] if step in has_frame else None for step in pairing.steps]


@pytest.mark.parametrize(
    "ticks",
    [range(1, 9), range(4821, 4829), [0] * 8, range(0, 32, 4), [0, 1, 2, 3] * 2, [None] * 8],
    ids=["from 1", "the game's", "stuck", "frame skip", "two joined", "none"],
)
@pytest.mark.parametrize("frames", [8, 9])
def test_any_counter_serves_when_each_line_has_its_frame(ticks, frames):
    assert paired(ticks, 50 * np.arange(frames)) == list(range(8))


@pytest.mark.parametrize("frames", [101, 40, 130])
def test_a_game_that_ran_slowly_keeps_a_frame_for_each_tick(frames):
    times_ms = np.cumsum(np.random.default_rng(0).uniform(45, 65, 100)).tolist()
    expected = [tick if tick < frames else None for tick in range(100)]
    assert paired(range(100), 50 * np.arange(frames), times_ms) == expected


def test_without_ticks_the_clock_shows_a_missing_line():
    steps = [0, 1, 2, 4, 5, 6]
    assert paired([None] * 6, 50 * np.arange(7), [50.0 * step for step in steps]) == steps


@given(
    lost=st.sets(st.integers(2, 37), max_size=8),
    doubled=st.sets(st.integers(0, 39), max_size=3),
    dropped=st.sets(st.integers(1, 38), max_size=5),
    fps=st.sampled_from([20, 24, 29.97, 60, 144]),
)
def test_no_line_gets_a_frame_of_another_time(lost, doubled, dropped, fps):
    ticks = sorted([*set(range(40)) - lost, *doubled - lost])
    frames_ms = np.delete(1000 / fps * np.arange(round(2 * fps) + 1), sorted(dropped)).round()
    frames = paired(ticks, frames_ms)
    shown_ms = {x: frames_ms[y] for x, y in zip(ticks, frames, strict=True) if y is not None}
    assert all(abs(ms - 50 * tick) < 27 for tick, ms in shown_ms.items())
    assert len(shown_ms) >= 40 - len(lost) - 2 * len(dropped)


def pressed(tmp_path, **fields):
    line = basalt_line(1) | fields
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, [basalt_line(0), line])))
    problems = []
    _, *actions = read_actions(tmp_path / "a.jsonl", on_problem=problems.append)
    return (
        {name for x in actions for name in BUTTONS if x[name]} if actions else problems[0].message
    )


@pytest.mark.parametrize(
    ("keys", "buttons", "expected"),
    [
        (["w", "space", "tab"], [False, False, False], {"forward", "jump"}),
        (
            ["'a'", "Key.shift", "Key.ctrl_l"],
            [True, False, False],
            {"left", "sneak", "sprint", "attack"},
        ),
        (["KeyD", "Digit3", "Escape"], ["Button.right"], {"right", "hotbar.3", "ESC", "use"}),
        (["key.keyboard.S", "key.keyboard.left", "key.keyboard.keypad.1"], [0, 0, 0], {"back"}),
        (
            ["forward", "key.keyboard.right.shift"],
            [0, 1, 2],
            {"forward", "attack", "use", "pickItem"},
        ),
    ],
)
def test_other_names_for_keys_and_buttons_are_read(tmp_path, keys, buttons, expected):
    mouse = {"dx": 0, "dy": 0, "buttons": buttons}
    assert pressed(tmp_path, keyboard={"keys": keys}, mouse=mouse) == expected


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"keyboard": {"keys": ["vorwärts"]}}, "'vorwärts' is unknown"),
        ({"keyboard": {"keys": ["left"]}}, "'left' is unknown"),
        ({"keyboard": {"keys": [87]}}, "keyboard.keys.0"),
        ({"keyboard": {"keys": "w"}}, "keyboard.keys"),
        ({"keyboard": {"pressed": ["w"]}}, "'pressed' is unknown"),
        ({"mouse": {"deltaX": 3, "deltaY": 0}}, "'deltaX' is unknown"),
        ({"mouse": {"x": 3, "y": 0, "buttons": []}}, "dx and dy"),
        ({"mouse": {"buttons": [False, True, False]}}, "right button from the middle"),
        ({"mouse": {"dx": True}}, "boolean"),
        ({"hotbar": True}, "boolean"),
    ],
)
def test_what_is_not_understood_is_named_and_never_taken_for_idle_play(tmp_path, fields, cause):
    assert cause in pressed(tmp_path, **fields)
