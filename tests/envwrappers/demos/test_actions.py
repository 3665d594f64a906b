import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwrappers import BUTTONS
from envwrappers.actions import complete_action
from envwrappers.demos import DemoWarning, read_actions
from envwrappers.demos.lines import LineWriter
from envwrappers.demos.parsing import MAX_LINE_CHARACTERS
from tests.envwrappers.demos.harness import basalt_line, turning_lines

ACTIONS = st.fixed_dictionaries(
    {"camera": st.tuples(*[st.floats(-180, 180)] * 2)},
    optional=dict.fromkeys(BUTTONS, st.integers(0, 1)),
).map(complete_action)


def read(file, lines, **options):
    """Return the actions, and each problem's kind and line."""
    texts = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]
    file.write_bytes(b"\n".join(texts))
    problems = []
    actions = read_actions(file, on_problem=problems.append, **options)
    assert all(problem.file == file for problem in problems)
    return actions, [(problem.kind, problem.line) for problem in problems]


def yaws(actions):
    return [round(action["camera"][1], 6) for action in actions]


def test_the_real_sample_matches_vpts_loader(golden):
    samples, problems = golden.parent / "samples", []
    actions = read_actions(samples / "buildhouse.jsonl", on_problem=problems.append)
    expected = np.load(samples / "buildhouse.vpt_actions.npz")
    names = expected["button_names"].tolist()
    assert [[action[name] for name in names] for action in actions] == expected["buttons"].tolist()
    cameras = np.array([action["camera"] for action in actions])
    np.testing.assert_array_equal(cameras, expected["camera_float"])
    np.testing.assert_array_equal(np.trunc(cameras), expected["camera"])
    assert problems == []


@given(actions=st.lists(ACTIONS, min_size=1, max_size=4))
def test_our_own_lines_read_back_bit_for_bit(tmp_path_factory, actions):
    file, writer = tmp_path_factory.getbasetemp() / "own.jsonl", LineWriter()
    file.write_text("".join(map(writer.line, actions)))
    for written, found in zip(actions, read_actions(file, recorder_version="6.8"), strict=True):
        assert found["camera"].tobytes() == written["camera"].tobytes()
        assert [found[name] for name in BUTTONS] == [written[name] for name in BUTTONS]


@given(actions=st.lists(ACTIONS, min_size=1, max_size=4))
def test_our_own_lines_mean_the_same_to_a_reader_that_repairs_them(tmp_path_factory, actions):
    lines = [json.loads(text) for text in map(LineWriter().line, actions)]
    for line in lines:
        del line["crossviewCamera"]
    found, problems = read(tmp_path_factory.getbasetemp() / "foreign.jsonl", lines)
    assert problems == []
    for written, repaired in zip(actions, found, strict=True):
        np.testing.assert_allclose(repaired["camera"], written["camera"], atol=1e-12)
        assert [repaired[name] for name in BUTTONS] == [written[name] for name in BUTTONS]


def test_an_edit_to_one_of_our_mouse_moves_is_honoured(tmp_path):
    line = json.loads(LineWriter().line(complete_action({"camera": [0, 1]})))
    line["mouse"]["dx"] = 40
    assert yaws(read(tmp_path / "a.jsonl", [line])[0]) == [6]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_a_file_resaved_on_windows_reads_the_same(tmp_path, encoding):
    lines = turning_lines(3)
    lines[1]["keyboard"]["chars"] = "é"
    text = "\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines) + "\r\n \r\n"
    actions, problems = read(tmp_path / "a.jsonl", [text.encode(encoding)])
    assert yaws(actions) == [0, 3, 6]
    assert problems == ([("encoding", 3)] if encoding == "cp1252" else [])


@pytest.mark.parametrize(
    "damage",
    [
        b'{"mouse": {"x": 64',
        b"[1, 2]",
        b'{"other": 1}',
        b"\0\0\0\0",
        b"[" * 100_000,
        b"x" * (2 * MAX_LINE_CHARACTERS + 5),
        basalt_line(1, dx=float("nan")),
        basalt_line(1, dx="fast"),
        basalt_line(1, hotbar=9),
    ],
    ids=lambda damage: str(damage)[:20],
)
def test_a_bad_line_is_named_and_later_actions_keep_their_frames(tmp_path, damage):
    first, _, *rest = turning_lines(4)
    actions, problems = read(tmp_path / "a.jsonl", [first, damage, *rest])
    assert (yaws(actions), problems) == ([0, 0, 6, 9], [("bad_line", 2)])


def test_the_ticks_tell_how_many_steps_a_bad_line_stands_for(tmp_path):
    lines = turning_lines(5)
    actions, problems = read(tmp_path / "a.jsonl", [b"title", lines[0], b"two in one", *lines[3:]])
    assert (yaws(actions), problems) == ([0, 0, 0, 9, 12], [("bad_line", 1), ("bad_line", 3)])


@pytest.mark.parametrize("zeros", [1, 2, 300, 20_000])
def test_a_start_filled_with_zeros_loses_only_its_own_lines(tmp_path, zeros):
    _, *rest = turning_lines(3)
    actions, problems = read(tmp_path / "a.jsonl", [bytes(zeros) + b'"tick": 0}', *rest])
    assert (yaws(actions), problems) == ([0, 3, 6], [("bad_line", 1)])


def test_a_file_that_has_lost_its_first_lines_is_named(tmp_path):
    actions, problems = read(tmp_path / "a.jsonl", turning_lines(4)[2:])
    assert (yaws(actions), problems) == ([6, 9], [("tick_jump", 1)])


def test_a_cut_off_last_line_is_dropped_with_a_warning(tmp_path):
    file = tmp_path / "a.jsonl"
    file.write_text("\n".join(map(json.dumps, turning_lines(3)))[:-20])
    with pytest.warns(DemoWarning, match=r"a\.jsonl, line 3: it is cut off"):
        assert yaws(read_actions(str(file))) == [0, 3]


def test_a_file_without_an_action_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"a\.jsonl holds no action"):
        read(tmp_path / "a.jsonl", [b"not a recording"])


def test_old_recorders_faults_are_named_once_and_the_rest_of_the_line_is_used(tmp_path):
    lines = [basalt_line(tick, keys=["w"], buttons=[1, 4]) for tick in range(4)]
    lines[1]["mouse"] = None
    del lines[2]["keyboard"], lines[2]["hotbar"], lines[3]["hotbar"]
    actions, problems = read(tmp_path / "a.jsonl", lines)
    pressed = [[name for name in BUTTONS if action[name]] for action in actions]
    assert pressed == [["forward", "use"], ["forward"], ["use"], ["forward", "use"]]
    assert problems == [("extra_button", 1), ("no_input", 2), ("no_hotbar", 3)]


def test_pauses_the_debug_key_and_lost_lines_are_named(tmp_path):
    lines = [
        basalt_line(0, milli=1000),
        basalt_line(1, milli=1200, keys=["f3"]),
        basalt_line(2, milli=9000),
        basalt_line(7, milli=9050),
    ]
    problems = read(tmp_path / "a.jsonl", lines)[1]
    assert problems == [("debug_overlay", 2), ("pause", 3), ("tick_jump", 4)]


@pytest.mark.parametrize(("version", "in_gui"), [("5.8", 1.5), ("6.9", 6), ("6.10", 3), ("x", 3)])
def test_moves_in_a_gui_are_scaled_by_the_recorders_version(tmp_path, version, in_gui):
    lines = [basalt_line(0, dx=20), basalt_line(1, dx=20, gui=True)]
    (tmp_path / version).mkdir()
    assert yaws(read(tmp_path / version / "a.jsonl", lines)[0]) == [3, in_gui]
    assert yaws(read(tmp_path / "a.jsonl", lines, recorder_version=version)[0]) == [3, in_gui]
