"""Table 3's script, on a tiny budget in real Doom."""

import json

import pytest

from benchmarks import ablation
from benchmarks.core.episode import Episode
from benchmarks.experiments.ablation import seed_section
from policies.rocket2.training.start import MASK_BACKBONE
from tests import hub


def test_the_variants_differ_only_in_their_losses_and_a_second_run_repeats_nothing(tmp_path):
    flags = (
        "--task mine_emerald --training-seeds 1 --scenes 2 --updates 2 --images-per-update 8 "
        "--episodes 1 --step-limit 2 --workers 1"
    )
    ablation.main([*flags.split(), "--out", str(tmp_path)])
    trainings = [
        json.loads((tmp_path / "seed-0" / name / "policy/config.json").read_text())["training"]
        for name in ("cloning", "visibility", "consistency")
    ]
    weights = [
        (each.pop("visibility_weight"), each.pop("consistency_weight")) for each in trainings
    ]
    assert weights == [(0, 0), (0.5, 0), (0.5, 1)]
    assert trainings[0] == trainings[1] == trainings[2]
    assert len(list(tmp_path.glob("**/rows.npy"))) == 1

    journal = (tmp_path / "episodes.jsonl").read_text()
    assert len({json.loads(line)["identity"] for line in journal.splitlines()}) == 3
    ablation.main([*flags.split(), "--out", str(tmp_path)])
    assert (tmp_path / "episodes.jsonl").read_text() == journal
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["findings"]["training_seeds"]["+ consistency"]["by_training_seed"] == [0]


def test_smalls_variants_differ_only_in_their_losses_and_share_their_scenes(tmp_path):
    hub.require(MASK_BACKBONE)
    flags = (
        "--preset small --task mine_emerald --training-seeds 1 --scenes 2 --updates 2 "
        "--images-per-update 22 --episodes 1 --step-limit 2 --workers 1"
    )
    ablation.main([*flags.split(), "--out", str(tmp_path)])
    trainings = [
        json.loads((tmp_path / "seed-0" / name / "memory/policy/config.json").read_text())
        for name in ("cloning", "visibility", "consistency")
    ]
    weights = [
        (x["training"]["visibility_weight"], x["training"]["consistency_weight"]) for x in trainings
    ]
    assert weights == [(0, 0), (1, 0), (1, 1)]
    assert len({each["weights_sha256"] for each in trainings}) == 3
    assert len(list(tmp_path.glob("**/rows.npy"))) == 1


def test_hand_worked_interval_over_training_seeds():
    episodes = [
        Episode(name, "task", n, n < wins, steps=1, seconds=1, notes={"training_seed": seed})
        for name, by_seed in {"cloning": (4, 5, 6), "+ visibility": (0, 0, 0)}.items()
        for seed, wins in enumerate(by_seed)
        for n in range(10)
    ]
    rows = seed_section(episodes).data
    margin = 4.303 * 0.1 / 3**0.5  # Student's t with two degrees of freedom.
    assert rows["cloning"]["interval"] == pytest.approx((0.5 - margin, 0.5 + margin), abs=1e-4)
    assert rows["+ visibility"]["interval"] == pytest.approx((0, 3.8415 / 33.8415), abs=1e-4)
    assert rows["+ consistency"]["mean"] is None


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--task hunt", "no task 'hunt'"), ("--scenes 3", "at least 6"), ("--updates 0", "at least")],
)
def test_mistakes_are_named_before_any_work(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit):
        ablation.main([*flags.split(), "--out", str(tmp_path / "run")])
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
