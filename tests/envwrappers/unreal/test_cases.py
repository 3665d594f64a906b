import json

import pytest

from envwrappers.unreal import read_cases
from envwrappers.unreal.cases import MAX_FILE_BYTES, read_clue_image
from tests.envwrappers.unreal.harness import CASE


@pytest.fixture
def file(tmp_path):
    return tmp_path / "test_L1.jsonl"


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_file_saved_on_another_system_reads_the_same(file, end):
    line = json.dumps({**CASE, "reference_text": ["é\u2028x"]}, ensure_ascii=False)
    file.write_bytes(f"\ufeff{line}{end}{end}{line}".encode())
    first, second = read_cases(str(file))
    assert first == second
    assert first.reference_text == ("é\u2028x",)
    assert first.agent_loc == (1100, 0, 100, 0, 40, 0)
    assert (first.level, first.injured_agent_id, first.timeout) == (1, 4, 180)


def test_clues_may_be_bare_or_absent_and_other_keys_pass(file):
    case = {**CASE, "reference_text": "Look.", "reference_image_path": None, "note": "ours"}
    del case["timeout"]
    file.write_text(json.dumps(case))
    [read] = read_cases(file)
    assert (read.reference_text, read.reference_image_path, read.timeout) == (("Look.",), (), 180)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (json.dumps({**CASE, "agent_loc": [1, 2, 3]}), "agent_loc: .*at least 6"),
        (json.dumps({**CASE, "stretcher_loc": [float("nan")] * 6}), "stretcher_loc.0: .*finite"),
        (json.dumps({**CASE, "injured_agent_id": "4 set_jump"}), "injured_agent_id"),
        (json.dumps({**CASE, "env_id": "Yard"}), "env_id"),
        (json.dumps({**CASE, "timeout": 0}), "timeout"),
        (json.dumps(CASE).replace("timeout", "Time_out"), "'Time_out' should be 'timeout'"),
        ("{}", "env_id: Field required"),
        (json.dumps([CASE]), "not a JSON object"),
        (json.dumps(CASE)[:-9], "one whole JSON object per line"),
        pytest.param("[" * 100_000, "one whole JSON object per line", id="deep"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_line_is_named(file, line, message):
    file.write_text(f"{json.dumps(CASE)}\n\n{line}\n")
    with pytest.raises(ValueError, match=rf"test_L1\.jsonl, line 3: .*{message}"):
        read_cases(file)


def test_unusable_files_are_refused(file):
    with pytest.raises(ValueError, match="No such file"):
        read_cases(file)
    for content, message in [
        (b"\n", "no test cases"),
        ('{"note": "café"}'.encode("cp1252"), "save it as UTF-8"),
        (b" " * (MAX_FILE_BYTES + 1), "over the limit"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            read_cases(file)
    with pytest.raises(ValueError, match="Cannot read the clue image"):
        read_clue_image(file)
