"""The benchmarks' commands, killed midway and on a full disk."""

import importlib
import json
from unittest import mock

import pytest

from benchmarks import (
    ablation,
    analyses,
    efficiency,
    goal_masks,
    imitation,
    interaction12,
    soak,
    transfer,
)
from benchmarks.core.command import output_folder
from benchmarks.core.players import Player, player_identity
from benchmarks.core.results import write_results
from benchmarks.experiments.goal_masks import Measure
from envwrappers.runtime.files import locked
from envwrappers.runtime.outputs import LOCK_FILE
from policies import RandomPolicy
from tests.faults import kill_midway


def lines_of(out):
    file = out / "episodes.jsonl"
    return file.read_bytes().splitlines(keepends=True) if file.exists() else []


def test_interaction12_is_killed_fills_the_disk_and_plays_each_episode_once(disk):
    out = disk.folder
    flags = f"--task place_door --step-limit 3 --workers 1 --no-controls --out {out}".split()
    kill_midway(interaction12.main, [*flags, "--episodes", 9999], lambda: len(lines_of(out)) > 1)
    before = [line for line in lines_of(out) if line.endswith(b"\n")]
    count = len(before) + 20  # More than what is left of the journal's last page.
    flags += ["--episodes", str(count)]
    with disk.with_room_for(0), pytest.raises(SystemExit, match=r"(?s)episodes.jsonl.*is full"):
        interaction12.main(flags)
    with disk.with_room_for(12_288), pytest.raises(SystemExit, match=f"full.*--out {out}"):
        interaction12.main(flags)
    assert not (out / "results.json").exists()
    interaction12.main(flags)
    results = json.loads((out / "results.json").read_text())
    for episodes in (results["episodes"], map(json.loads, lines_of(out))):
        assert [each["seed"] - 10**6 for each in episodes] == list(range(count))
    assert lines_of(out)[: len(before)] == before and not (out / "earlier").exists()
    assert "data:image/webp" in (out / "report.html").read_text()

    interaction12.main([*flags[:-1], "1", "--guidance", "1"])
    assert len(lines_of(out)) == count + 1


def test_goal_masks_keeps_the_views_that_it_has_measured(tmp_path):
    measures = [Measure("mine_coal", 10**6 + n, 0.5, 0.25, None, n) for n in range(2)]
    flags = ["--task", "mine_coal", "--out", str(tmp_path)]
    with mock.patch("benchmarks.experiments.goal_masks.measure") as measure:
        measure.side_effect = [measures[0], KeyboardInterrupt, measures[1]]
        with pytest.raises(SystemExit):
            goal_masks.main(flags)
        goal_masks.main(flags)
    saved = json.loads((tmp_path / "goal-masks.json").read_text())
    assert saved["measures"] == [vars(each) for each in measures]


@pytest.mark.parametrize(
    "script", [ablation, analyses, efficiency, goal_masks, imitation, interaction12, soak, transfer]
)
def test_a_second_command_is_kept_out_of_the_folder(script, tmp_path):
    with locked(tmp_path / LOCK_FILE), pytest.raises(SystemExit, match="Another"):
        script.main(["--out", str(tmp_path)])


def test_benchmarks_started_in_one_second_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda form: "now")
    names = [output_folder(None, "soak").name for _ in range(3)]
    assert names == ["soak-now", "soak-now-2", "soak-now-3"]


def test_results_without_a_page_keep_the_earlier_ones_too(tmp_path):
    for number in range(3):
        write_results(tmp_path / "soak.json", {"number": number})
    assert json.loads((tmp_path / "soak.json").read_text())["number"] == 2
    earlier = [json.loads(file.read_text()) for file in tmp_path.glob("earlier/*/soak.json")]
    assert sorted(each["number"] for each in earlier) == [0, 1]


def test_an_outside_policy_is_known_by_its_files_and_its_source(tmp_path, monkeypatch):
    (folder := tmp_path / "checkpoint").mkdir()
    (folder / "table.npy").write_text("1")
    source = tmp_path / "outside_policy.py"
    source.write_text("from policies import RandomPolicy\nclass Mine(RandomPolicy): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    policy, identities = importlib.import_module("outside_policy").Mine(), []
    for file in (folder / "out" / "report.html", folder / "table.npy", source, source):
        identities.append(player_identity(str(folder), policy))
        file.parent.mkdir(exist_ok=True)
        file.write_text("2")
    assert [identities.index(each) for each in identities] == [0, 0, 2, 3]


def test_a_checkpoint_called_teacher_is_never_taken_for_the_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "teacher").mkdir()  # Such as its recordings.
    assert Player("teacher").is_teacher
    RandomPolicy().save("teacher")
    with pytest.raises(ValueError, match=r"\./teacher"):
        Player("teacher")
    assert isinstance(Player("./teacher").policy, RandomPolicy)
