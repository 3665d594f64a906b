"""The benchmarks' commands, killed midway and on a full disk."""

import json
from unittest import mock

import filelock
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
    measures = [goal_masks.Measure("mine_coal", 10**6 + n, 0.5, 0.25, None, n) for n in range(2)]
    flags = ["--task", "mine_coal", "--out", str(tmp_path)]
    with mock.patch.object(goal_masks, "measure") as measure:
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
    with filelock.FileLock(tmp_path / "run.lock"), pytest.raises(SystemExit, match="Another"):
        script.main(["--out", str(tmp_path)])
