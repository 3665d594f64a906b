import json
import pickle
import shutil

import numpy as np
import pytest

from envwrappers.demos import VideoWriter, find_demos
from envwrappers.demos.cursor import draw_cursor
from envwrappers.demos.survey import survey
from tests.envwrappers.demos.harness import basalt_line, frame_number, turning_lines, write_segment


def read_only_demo(folder):
    problems = []
    (demo,) = find_demos(folder, problems.append)
    steps = list(demo.steps(problems.append))
    return steps, [(problem.kind, problem.file.name) for problem in problems]


def test_pairs_are_found_at_any_depth_and_strays_are_named(tmp_path):
    for name in ("b", "deep/er/a", "a", "no-video", "no-actions", ".hidden/a"):
        write_segment(tmp_path / name, turning_lines(1))
    (tmp_path / "no-video.mp4").unlink()
    (tmp_path / "no-actions.jsonl").unlink()
    (tmp_path / "b.mp4").rename(tmp_path / "b.MP4")
    (tmp_path / "._a.mp4").write_bytes(b"what macOS leaves")
    (tmp_path / "a-options.json").write_text("{}")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    problems = []
    demos = find_demos(str(tmp_path), problems.append)
    assert [demo.name for demo in demos] == ["a", "b", "deep/er/a"]
    assert [problem.file.name for problem in problems] == ["no-actions.mp4", "no-video.jsonl"]
    assert pickle.loads(pickle.dumps(demos)) == demos
    assert demos[0].metadata == {} and list(demos[0].annotations()) == []


def test_a_folder_without_demonstrations_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "file").touch()
    for path, cause in (("~", "holds no demon"), ("~/file", "is a file"), ("~/x", "not exist")):
        with pytest.raises(ValueError, match=cause):
            find_demos(path)


def test_each_action_comes_with_its_own_frame_and_flags(tmp_path):
    lines = [
        basalt_line(0, milli=0),
        basalt_line(1, milli=50, dx=1),
        b"damaged",
        basalt_line(3, milli=150, hotbar=2),
        basalt_line(4, milli=5000, hotbar=2, gui=True),
    ]
    write_segment(tmp_path / "a", lines)
    steps, problems = read_only_demo(tmp_path)
    assert [(step.index, frame_number(step.frame)) for step in steps] == [
        (i, i) for i in (0, 1, 3, 4)
    ]
    assert [step.is_null for step in steps] == [True, False, False, True]
    assert [step.gui_open for step in steps] == [False, False, False, True]
    assert [step.after_pause for step in steps] == [False, False, True, True]
    assert problems == [("bad_line", "a.jsonl"), ("pause", "a.jsonl")]


def test_the_cursors_tip_is_at_half_the_recorded_position_while_a_gui_is_open(tmp_path):
    lines = [basalt_line(tick, gui=tick == 1, x=201.9, y=103.0) for tick in range(2)]
    write_segment(tmp_path / "a", lines, size=(640, 360))
    (closed, opened), _ = read_only_demo(tmp_path)
    assert np.ptp(closed.frame) < 10
    rows, columns = np.nonzero((opened.frame != opened.frame[0, 0]).any(axis=2))
    assert (rows.min(), rows.max(), columns.min()) == (51, 66, 100) and columns.max() < 116
    assert opened.frame[56, 102].tolist() == [255] * 3


@pytest.mark.parametrize(("x", "y"), [(-8, -10), (1272, 712), (-99, 9), (9, 720), (1e300, -1e300)])
def test_the_cursor_is_cropped_at_every_edge(x, y):
    frame, roomy = np.full((360, 640, 3), 99, np.uint8), np.full((720, 1280, 3), 99, np.uint8)
    draw_cursor(frame, x, y)
    draw_cursor(roomy, x / 2 + 100, y / 2 + 100)
    np.testing.assert_array_equal(frame, roomy[100:460, 100:740])


@pytest.mark.parametrize(
    ("frames", "used", "expected"),
    [
        (2, 2, [("short_video", "a.mp4")]),
        (4, 4, []),
        (5, 4, []),
        (6, 4, [("short_actions", "a.jsonl")]),
    ],
)
def test_reading_stops_at_the_shorter_file(tmp_path, frames, used, expected):
    write_segment(tmp_path / "a", turning_lines(4), frames)
    steps, problems = read_only_demo(tmp_path)
    assert (len(steps), problems) == (used, expected)


@pytest.mark.parametrize(("file", "kind"), [("a.mp4", "bad_video"), ("a.jsonl", "bad_actions")])
@pytest.mark.parametrize("is_broken_link", [False, True])
def test_a_ruined_file_is_named_and_gives_no_step(tmp_path, file, kind, is_broken_link):
    write_segment(tmp_path / "a", turning_lines(2))
    (tmp_path / file).unlink()
    if is_broken_link:
        (tmp_path / file).symlink_to(tmp_path / "gone")
    else:
        (tmp_path / file).touch()
    assert read_only_demo(tmp_path) == ([], [(kind, file)])


def test_a_hole_in_a_video_never_shifts_frames_against_actions(tmp_path):
    write_segment(tmp_path / "a", turning_lines(40))
    frames = np.random.default_rng(0).integers(256, size=(41, 16, 32, 3), dtype=np.uint8)
    with VideoWriter(tmp_path / "a.mp4", lossless=True) as video:
        for frame in frames:
            video.add(frame)
    content = bytearray(video.path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 5000] = bytes(5000)
    video.path.write_bytes(content)
    steps, problems = read_only_demo(tmp_path)
    assert 10 < len(steps) < 30 and problems == [("short_video", "a.mp4")]
    np.testing.assert_array_equal([step.frame for step in steps], frames[: len(steps)])


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    actions = write_segment(tmp_path / "here/a", turning_lines(3))
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copyfile)
    here, there = find_demos(tmp_path)
    seen = [here.fingerprint]
    assert there.fingerprint == seen[0]
    actions.write_text(actions.read_text().replace('"dx": 20.0', '"dx": 21.0'))
    seen.append(here.fingerprint)
    write_segment(tmp_path / "there/a", turning_lines(3), frames=3)
    assert len({*seen, there.fingerprint}) == 3


def test_an_index_file_gives_versions_and_names_what_is_absent(tmp_path):
    write_segment(tmp_path / "got", [basalt_line(0, dx=20, gui=True)])
    index = {"basedir": "data/", "relpaths": ["6.8/got.mp4", "6.8/lost"]}
    (tmp_path / "all_6xx.json").write_text(json.dumps(index), "utf-8-sig")
    (tmp_path / "unrelated.json").write_text("[")
    (step,), problems = read_only_demo(tmp_path)
    assert step.action["camera"].tolist() == [0, 6]
    assert problems == [("missing_segment", "all_6xx.json")]


def test_a_gap_after_a_full_segment_is_named(tmp_path):
    lengths = {"120000": 6000, "121000": 6000, "121501": 5, "130000": 5}
    for start, length in lengths.items():
        stem = tmp_path / f"cheeky-cornflower-setter-74ae6c-20220315-{start}"
        write_segment(stem, [basalt_line(tick) for tick in range(length)], frames=1)
    problems = []
    totals = survey(find_demos(tmp_path), problems.append, quick=True)
    assert list(totals.lengths.values()) == list(lengths.values())
    assert [(each.kind, each.file.stem[-6:]) for each in problems] == [
        ("missing_segment", "121000")
    ]


@pytest.mark.parametrize("entry", [{"seed": [1]}, {"task": {}}, {"steps": "x"}, {"failure": [1]}])
def test_metadata_of_the_wrong_type_is_named_and_not_passed_on(tmp_path, entry):
    write_segment(tmp_path / "a", turning_lines(1))
    (tmp_path / "a.crossview.json").write_text(json.dumps({"format_version": 1, **entry}))
    problems = []
    (demo,) = find_demos(tmp_path, problems.append)
    (problem,) = problems
    assert demo.metadata == {} and problem.kind == "bad_side_file"
    assert problem.message.startswith(*entry)


@pytest.mark.parametrize("name", ["a.crossview.json", "a.jsonl"])
def test_a_file_saved_as_utf_16_is_named_as_that(tmp_path, name):
    write_segment(tmp_path / "a", turning_lines(2))
    (tmp_path / "a.crossview.json").write_text('{"format_version": 1}')
    (tmp_path / name).write_text((tmp_path / name).read_text(), "utf-16")
    problems = []
    list(find_demos(tmp_path, problems.append)[0].steps(problems.append))
    assert problems[0].file.name == name and "not UTF-8" in problems[0].message


def test_metadata_edited_on_windows_reads_the_same(tmp_path):
    write_segment(tmp_path / "a", turning_lines(1))
    text = '{"format_version": 1,\r\n"seed": "7", "success": "false", "note": "é"}\r\n'
    (tmp_path / "a.crossview.json").write_bytes(text.encode("utf-8-sig"))
    (demo,) = find_demos(tmp_path, pytest.fail)
    assert demo.metadata == {"format_version": 1, "seed": 7, "success": False, "note": "é"}


def test_a_damaged_side_file_is_passed_over_and_a_later_version_is_refused(tmp_path):
    write_segment(tmp_path / "a", turning_lines(2))
    (tmp_path / "a.crossview.json").write_text('{"format_version": 1, "ta')
    steps, problems = read_only_demo(tmp_path)
    assert (len(steps), problems) == (2, [("bad_side_file", "a.crossview.json")])
    (tmp_path / "a.crossview.json").write_text('{"format_version": 3}')
    with pytest.raises(ValueError, match=r"a\.crossview\.json has format version 3"):
        find_demos(tmp_path)
