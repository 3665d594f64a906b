import json
import re

import numpy as np
import pytest
import safetensors.torch

from benchmarks.experiments import precisions
from benchmarks.performance.drift import drift
from benchmarks.performance.speed import batching, release_weights, rocket2, serving
from benchmarks.performance.speed.release import ReleasedRocket2
from benchmarks.performance.speed.timing import Conditions
from benchmarks.precisions import main
from policies import Rocket2Policy
from tests.policies.rocket2 import golden_runs as runs


def test_the_baseline_gives_the_official_codes_outputs(golden):
    folder = golden / "rocket2_prev9"
    io = dict(np.load(folder / "io.npz"))
    release = ReleasedRocket2(safetensors.torch.load_file(folder / "model.safetensors"))
    for step in range(12):
        found = release.infer(runs.observation(io, 0, step), runs.previous_action(io, 0, step))
        for name in ("camera_logp", "bbox"):
            np.testing.assert_allclose(found[name], io[name][0, step], 0, 1e-4)


def test_the_random_weights_have_the_releases_shapes(golden):
    released = json.loads((golden / "full/rocket2_1x.shapes.json").read_text())
    unused = ("value_head.", "dropout_embedding")
    needed = {name: tuple(x) for name, x in released.items() if not name.startswith(unused)}
    assert release_weights.shapes(release_weights.Size()) == needed


@pytest.mark.parametrize("emulated", [None, "bfloat16"])
def test_each_precision_agrees_with_the_baseline_or_is_marked(emulated, monkeypatch):
    monkeypatch.setattr(rocket2, "is_native", lambda precision, _: precision != emulated)
    monkeypatch.setattr(rocket2, "_has_onnx", lambda: False)
    exact, half = rocket2.measure(Conditions(small=True))
    assert [row.target for row in (exact, half)] == [1.5, None if emulated else 10]
    assert float(re.search(r"within (.+?);", exact.agreement)[1]) < 1e-4
    assert 0 < float(re.search(r"products take (\d+)%", exact.agreement)[1]) < 100
    assert half.agreement.startswith("emulated") == bool(emulated)
    assert emulated or 0 < float(half.agreement.split("%")[0]) < 5


@pytest.mark.heavy
def test_onnx_runtime_agrees_with_the_baseline():
    *_, exported = rocket2.measure(Conditions(small=True))
    assert exported.work == "ROCKET-2, ONNX Runtime"
    assert float(re.search(r"within (.+?);", exported.agreement)[1]) < 1e-4


def test_a_served_policy_is_timed_on_the_same_actions():
    [row] = serving.measure(Conditions(small=True))
    assert row.agreement.startswith("3 of 3 actions equal")


def test_a_batch_draws_the_same_actions_as_its_rows_alone():
    [row] = batching.measure(Conditions(small=True))
    assert (row.agreement, row.target) == ("6 of 6 actions equal", 3)


def test_hand_worked_drift():
    def outputs(buttons, camera):
        return {"buttons_logp": np.log(buttons), "camera_logp": np.log(camera)}

    exact = outputs([0.8, 0.2], [0.75, 0.25])  # Whole actions: 0.6, 0.2, 0.15, 0.05.
    rough = outputs([0.4, 0.6], [0.5, 0.5])  # 0.2, 0.2, 0.3, 0.3.
    assert vars(drift([exact, exact], [rough, exact])) == pytest.approx(
        {"steps": 2, "mean": 0.2, "largest": 0.4, "same_likeliest": 0.5}
    )
    sharpened = drift([outputs([0.75, 0.25], [1])], [outputs([0.5, 0.5], [1])], temperature=0.5)
    assert sharpened.mean == pytest.approx(0.9 - 0.5)


def test_the_precision_benchmark_plays_each_precision_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(precisions, "Size", lambda: release_weights.SMALL)
    arguments = ["--task", "hunt_fence", "--episodes", "1", "--drift-steps", "2"]
    main([*arguments, "--no-real-backbones", "--out", str(tmp_path)])
    results = json.loads((tmp_path / "precisions.json").read_text())
    assert {name: [*each] for name, each in results["drift"].items()} == {
        "nano": ["bfloat16", "int8"],
        "full size, random": ["bfloat16"],
    }
    assert all(0 < x["mean"] < 0.2 for each in results["drift"].values() for x in each.values())
    assert [score["successes"] for score in results["success"].values()] == [1, 1, 1]
    assert re.search(r"int8 +1 of 1", capsys.readouterr().out)

    monkeypatch.setattr(Rocket2Policy, "act_rows", None)
    settings = precisions.Settings(task=("hunt_fence",), episodes=1)
    assert precisions.measure_success(settings, tmp_path)["int8"][0].success
