"""What S-BC, BC and GAIL learn from."""

import json
import shutil

import pytest
import torch

from policies import BCSettings, SBCPolicy, SBCSettings, checkpoints, train_bc
from policies.selection import select_demos
from tests.envwrappers.demos.harness import turning_lines, write_segment
from tests.policies.sbc.harness import CornerEncoder, names
from tests.policies.tuning.harness import save_tiny_vpt

ENDED = {"format_version": 2, "engine": "CrossView-Doom-v0", "task": "harvest_log", "seed": 0}
OUTCOMES = {
    "cut": {"success": False, "complete": False},
    "failed": {"success": False, "failure": "timeout", "complete": True},
    "held out": {"success": True, "complete": True, "seed": 1_000_000},
    "theirs": None,
    "unjudged": {"success": None, "complete": False},
    "won": {"success": True, "complete": True, "seed": 999_999},
}
LEFT_OUT = {"cut": "cut", "failed": "failed", "held out": "evaluation"}


def folder_of(folder, *chosen):
    for steps, (name, outcome) in enumerate(OUTCOMES.items(), start=2):
        if name in (chosen or OUTCOMES):
            write_segment(folder / name, turning_lines(steps))
            if outcome:
                (folder / f"{name}.crossview.json").write_text(json.dumps(ENDED | outcome))
    return folder


def test_only_what_was_won_or_not_judged_is_used_and_the_rest_is_counted(tmp_path, capsys):
    demos = folder_of(tmp_path / "demos")
    policy = SBCPolicy.from_demos(demos, CornerEncoder(), limit=2, index=tmp_path / "index")
    assert names(policy) == ["theirs", "unjudged"] and policy.left_out == LEFT_OUT
    counts = "Left out 3 recordings: 1 on evaluation seeds, 1 that failed, 1 cut short."
    assert counts in capsys.readouterr().err
    settings = BCSettings(save_tiny_vpt(tmp_path / "base"), epochs=1)
    checkpoint = train_bc(demos, tmp_path / "run", settings)
    assert checkpoints.read_config(checkpoint)["training"]["demonstrations"] == 3
    assert counts in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["evaluation", "failed", "cut"])
def test_each_kind_can_be_kept(tmp_path, kind):
    left_out = select_demos(folder_of(tmp_path), [kind]).left_out
    assert left_out == {name: reason for name, reason in LEFT_OUT.items() if reason != kind}


def test_a_copy_without_its_side_file_is_known_by_its_actions(tmp_path):
    for suffix in (".mp4", ".jsonl"):
        shutil.copy(folder_of(tmp_path) / f"held out{suffix}", tmp_path / f"copy{suffix}")
    assert select_demos(tmp_path).left_out == LEFT_OUT | {"copy": "evaluation"}


def test_lost_episodes_serve_only_where_there_is_nothing_better(tmp_path, capsys):
    poor = folder_of(tmp_path / "poor", "cut", "failed", "held out")
    options = {"encoder": CornerEncoder(), "index": tmp_path / "index"}
    assert names(SBCPolicy.from_demos(poor, **options)) == ["cut", "failed"]
    assert "No recording was won, so these are used: 1 that failed, 1" in capsys.readouterr().err
    good = SBCPolicy.from_demos(folder_of(tmp_path / "good", "won"), **options)
    good.add_demos(poor)
    assert names(good) == ["won"] and good.left_out == LEFT_OUT


def test_evaluation_seeds_never_serve_unasked(tmp_path):
    with pytest.raises(ValueError, match="--keep evaluation"):
        select_demos(folder_of(tmp_path, "held out"))


@pytest.mark.parametrize("settings", [SBCSettings, BCSettings])
@pytest.mark.parametrize("keep", ["cut", ["lost"]])
def test_an_unknown_kind_is_refused(settings, keep):
    with pytest.raises(ValueError, match="keep is a tuple of"):
        settings(keep=keep)


def test_a_finished_run_from_before_whole_digests_knows_what_it_learned_from(tmp_path):
    demos, base = folder_of(tmp_path / "demos", "failed", "won"), save_tiny_vpt(tmp_path / "base")
    settings = BCSettings(base, epochs=1, keep=("failed",))
    train_bc(demos, run := tmp_path / "run", settings)
    state = torch.load(run / "state.pt")
    del state["settings"]["demonstrations_contents"]
    torch.save(state, run / "state.pt")
    assert train_bc(demos, run, settings) == run / "policy"
    with pytest.raises(ValueError, match="demonstrations was 2, not 1"):
        train_bc(demos, run, BCSettings(base, epochs=1))
