import json

import gymnasium as gym
import pytest

from benchmarks import cave_classifier
from benchmarks.experiments.cave_classifier import make_find_cave
from benchmarks.judges import CaveClassifier
from benchmarks.judges.cave_judge import winning_step
from benchmarks.judges.cave_play import play
from tests.benchmarks.judges.harness import write_pictures

RESOLUTION = (64, 36)
SHORT_SEED = 4


def test_the_rule_on_the_truth_wins_when_doom_does_and_the_script_plays_a_second_more():
    with gym.make("CrossView-Doom-v0", task="find_cave", resolution=RESOLUTION) as env:
        teacher, (obs, info), steps = env.unwrapped.make_teacher(), env.reset(seed=SHORT_SEED), 0
        while not info["success"]:
            obs, _, _, _, info = env.step(teacher.act(obs))
            steps += 1
    with make_find_cave(RESOLUTION) as env:
        truth = [in_cave for _, in_cave in play(env, "teacher", SHORT_SEED)]
    assert winning_step(truth) == steps == len(truth) - 20


def test_the_script_trains_and_measures_in_doom(tmp_path, capsys):
    budget = "--episodes 2 --training.episodes 3 --training.epochs 3 --training.batch-size 8"
    cave_classifier.main([*budget.split(), "--out", str(tmp_path)])
    results = json.loads((tmp_path / "accuracy.json").read_bytes())
    frames, rule = results["sets"]["all"].values()
    assert results["format_version"] == 1 and results["sets"]["wanderer"]["frames"] is None
    # The teacher stays for 121 frames, and random play is outside for all of its 1,000.
    assert frames["cave_frames"] == 121 and frames["outside_frames"] > 1000
    assert (rule["wins"], rule["losses"]) == (1, 1)
    assert frames["balanced"] > 0.8
    assert f"{frames['balanced']:.2%}" in capsys.readouterr().out


def test_the_script_trains_on_pictures_and_claims_no_accuracy_in_doom(tmp_path, capsys):
    frames, out = write_pictures(tmp_path / "frames", 3), tmp_path / "run"
    cave_classifier.main(["--frames", str(frames), "--out", str(out), "--training.epochs", "1"])
    assert isinstance(CaveClassifier.load(out), CaveClassifier)
    assert "validation_accuracy" in capsys.readouterr().err
    assert not (out / "accuracy.json").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--episodes 0", "episodes must be at least 1"),
        ("--training.learning-rate nan", "above 0 and finite"),
        ("--demos a --frames b", "not both"),
        ("--demos absent", "does not exist"),
        ("--device abacus", "Unknown device"),
    ],
)
def test_a_bad_flag_is_explained(tmp_path, capsys, flags, cause):
    with pytest.raises(SystemExit) as stopped:
        cave_classifier.main([*flags.split(), "--out", str(tmp_path)])
    assert cause in f"{stopped.value} {capsys.readouterr().err}"
