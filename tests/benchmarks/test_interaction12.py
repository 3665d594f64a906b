import hashlib
import json
import re
import subprocess
import sys

import gymnasium as gym
import pytest

from benchmarks import interaction12
from benchmarks.core.mask_only import MaskOnlyScript
from benchmarks.evaluator import Trial, evaluate
from policies import Rocket2Policy
from tests.conftest import ROOT


def outcomes(episodes):
    return [(e["condition"], e["seed"], e["success"], e["failure"], e["steps"]) for e in episodes]


def test_the_script_writes_a_report_and_results_that_repeat_the_run(tmp_path):
    script = ROOT / "benchmarks/interaction12.py"
    flags = ["--task", "interact_chest", "--episodes", "2", "--seed", "5", "--out", "my results"]
    flags += ["--control", "decoy", "mask-only", "random"]
    printed = subprocess.check_output([sys.executable, script, *flags], cwd=tmp_path, text=True)
    assert [file.name for file in tmp_path.iterdir()] == ["my results"]
    assert "interact_chest" in printed and "Doom counterparts" in printed
    assert "Seeds below 1,000,000" in printed

    page = (tmp_path / "my results/report.html").read_text()
    assert "do not compare" in page and page.count("data:image/webp") == 1
    assert not re.search(r'(src|href)="(?!data:)', page)

    results = json.loads((tmp_path / "my results/results.json").read_text())
    weights = (ROOT / "policies/weights/nano/model.safetensors").read_bytes()
    assert results["settings"]["checkpoint_sha256"] == hashlib.sha256(weights).hexdigest()
    assert results["format_version"] == 1 and results["system"]["vizdoom"]
    assert [episode["seed"] for episode in results["episodes"]] == [5, 6] * 4

    fields = interaction12.Settings.__dataclass_fields__
    saved = {k: tuple(v) if isinstance(v, list) else v for k, v in results["settings"].items()}
    again = {name: saved[name] for name in fields.keys() & saved.keys()} | {"workers": 1}
    repeated = interaction12.run(interaction12.Settings(**again)).episodes
    assert outcomes(map(vars, repeated)) == outcomes(results["episodes"])


def test_the_teacher_wins_and_its_decoy_loses():
    settings = interaction12.Settings("teacher", task=("place_door",), episodes=2, workers=1)
    episodes = interaction12.run(settings).episodes
    assert [(e.success, e.failure) for e in episodes[:4]] == [
        *[(True, None)] * 2,
        *[(False, "wrong_target")] * 2,
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task hunt", "no task 'hunt'"),
        ("--env minetest --task hunt_fence", "no task 'hunt_fence'"),
        ("--task tool_lava --task tool_fire", "--task is given twice"),
        ("--policy teacher --guidance 1", "takes no"),
        ("--episodes 0", "episodes must be"),
        ("--policy missing.ckpt", "missing.ckpt"),
        ("--policy random --guidance 1", "guidance"),
        ("--env minestudio", "cannot run here"),
    ],
)
def test_bad_flags_end_with_a_message(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit) as ended:
        interaction12.main([*flags.split(), "--out", str(tmp_path)])
    assert ended.value.code and cause in f"{ended.value} {capsys.readouterr().err}"


@pytest.mark.parametrize("task", ["interact_chest", "mine_coal", "tool_lava", "tool_fire"])
def test_the_mask_only_script_passes_the_first_frame_protocol_without_vision(task):
    def blindfolded():
        env = gym.make("CrossView-Doom-v0", task=task, viewpoint="first", resolution=(256, 144))
        keys = ("goal_mask", "interaction")
        return gym.wrappers.FilterObservation(env, keys)

    episodes = evaluate([Trial("", task, blindfolded, lambda env: MaskOnlyScript(), range(8))])
    assert sum(episode.success for episode in episodes) >= 6


def test_the_mask_only_script_is_lost_with_side_goals():
    def make_env():
        return gym.make("CrossView-Doom-v0", task="interact_chest", resolution=(256, 144))

    episodes = evaluate([Trial("", "chest", make_env, lambda env: MaskOnlyScript(), range(15))])
    assert sum(episode.success for episode in episodes) <= 0.4 * 15


def test_a_checkpoint_that_is_rewritten_is_loaded_afresh(tmp_path):
    policy, hashes = Rocket2Policy.load("nano"), set()
    settings = interaction12.Settings(
        str(tmp_path), task=("interact_chest",), episodes=1, controls=False, workers=1
    )
    for _ in range(2):
        policy.network.final_ln.bias.data += 0.001
        policy.save(tmp_path)
        hashes.add(interaction12.run(settings).settings["checkpoint_sha256"])
    assert len(hashes) == 2
