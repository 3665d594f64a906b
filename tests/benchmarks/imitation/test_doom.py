"""The command in real ViZDoom, built up in stages in one folder."""

import base64
import dataclasses
import io
import json
import pickle
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cloudpickle
import numpy as np
import pytest
from PIL import Image

from benchmarks.experiments.imitation.agents import Learner
from benchmarks.experiments.imitation.demonstrations import gather, scripted_folder
from benchmarks.experiments.imitation.envs import TaskEnvs
from benchmarks.experiments.imitation.replay import BlindReplay, first_demo
from benchmarks.experiments.imitation.settings import Settings
from crossview.cli import main
from envwrappers.demos import find_demos
from envwrappers.rollout import play
from envwrappers.workers import Workers
from policies import SBCPolicy
from tests.benchmarks.imitation.harness import compare, write_demos

TINY = "--episodes 2 --step-limit 6 --bc-epochs 1 --gail-steps 8"
FIRST_STAGE = f"{TINY} --task harvest_log --method sbc random --demo-counts 1"
WHOLE = f"{TINY} --task harvest_log harvest_seed --demo-counts 1 2 --ablate sbc"
TABLES_AGENTS = ["S-BC (2)", "BC (2)", "GAIL (2)", "untuned VPT", "random"]


def journal(out):
    return (out / "episodes.jsonl").read_text().splitlines()


def outcomes(results):
    return [{**episode, "seconds": None} for episode in results["episodes"]]


def run_as_if_in_other_processes(workers, description, work, jobs, run=Workers.run, **options):
    """Send jobs and results through pickle, as to real workers, which are slow to start."""
    if description in ("Batches of demonstrations", "Agents", "Episodes"):
        work, jobs = pickle.loads(cloudpickle.dumps((work, jobs)))
    for result in run(workers, description, work, jobs, **options):
        yield pickle.loads(pickle.dumps(result))


@pytest.fixture(scope="module")
def staged(tmp_path_factory, encoder):
    """A first stage, a whole run that Ctrl-C stops in its first BC agent, and that run again."""
    out, learn = tmp_path_factory.mktemp("imitation"), Learner._learn
    first = compare(out, FIRST_STAGE, "--encoder", encoder)

    def learn_until_bc(learner, run):
        learn(learner, run)
        if learner.method == "bc":
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workers, "run", run_as_if_in_other_processes)
        with (
            mock.patch.object(Learner, "_learn", learn_until_bc),
            pytest.raises(SystemExit) as stopped,
        ):
            compare(out, WHOLE, "--encoder", encoder)
        whole = compare(out, WHOLE, "--encoder", encoder)
    return SimpleNamespace(out=out, first=first, exit_code=stopped.value.code, whole=whole)


def test_every_agent_plays_the_same_evaluation_seeds(staged):
    played = {}
    for episode in staged.whole["episodes"]:
        played.setdefault((episode["task"], episode["condition"]), []).append(episode["seed"])
    assert played == {
        (task, agent): [1_000_000, 1_000_001]
        for task, other in (("harvest_log", "harvest_seed"), ("harvest_seed", "harvest_log"))
        for agent in (*TABLES_AGENTS, "S-BC (1)", f"S-BC (2) with the {other} folder")
    }
    assert {episode["steps"] for episode in staged.whole["episodes"]} == {6}
    assert list(staged.whole["scores"]["all tasks"]) == TABLES_AGENTS


def test_an_agent_gets_the_first_so_many_demonstrations_from_training_seeds(staged):
    checkpoints = staged.whole["settings"]["checkpoints"]["harvest_seed"]
    for count in (1, 2):
        demos = SBCPolicy.load(checkpoints[f"S-BC ({count})"]).demos
        assert [demo.name for demo in demos] == [f"harvest_seed-000000{n}" for n in range(count)]


def test_a_later_stage_reuses_the_earlier_ones_agent_and_episodes(staged):
    assert all(episode in staged.whole["episodes"] for episode in staged.first["episodes"])
    assert len(journal(staged.out)) == len(staged.whole["episodes"])
    before, after = (
        x["findings"]["readiness"]["harvest_log"] for x in (staged.first, staged.whole)
    )
    assert after["S-BC (1)"] == before["S-BC (1)"]


def test_only_the_interrupted_agent_is_timed_over_two_sittings(staged):
    resumed = [
        agent
        for row in staged.whole["findings"]["readiness"].values()
        for agent, timing in row.items()
        if len(timing["sittings"]) > 1
    ]
    assert (staged.exit_code, resumed) == (130, ["BC (2)"])


def test_the_page_has_every_figure_and_a_clip_beside_the_copied_demonstration(staged):
    figures = {file.stem for file in (staged.out / "figures").iterdir()}
    assert figures == {"success", "completion", "readiness", "ablation", "trace", "map"}
    page = (staged.out / "report.html").read_text()
    assert page.count("data:image/png") == len(figures)
    log_clip, _ = re.findall(r'data:image/webp;base64,([^"]+)', page)
    shown = np.array(Image.open(io.BytesIO(base64.b64decode(log_clip))).convert("RGB"), float)

    entries = map(json.loads, journal(staged.out))
    filmed = next(x for x in entries if x["clip"] == log_clip)
    policy = SBCPolicy.load(staged.whole["settings"]["checkpoints"]["harvest_log"]["S-BC (2)"])
    _, trigger, row, _ = filmed["notes"]["searches"][0]
    demo, number = policy.origin(row)
    copied = np.array(Image.fromarray(list(demo.frames())[number]).resize((320, 180)))
    left, right = (np.abs(half - copied)[24:].mean() for half in np.hsplit(shown, 2))
    assert trigger == "start" and right < 8 < left


def test_a_damaged_journal_loses_one_episode_and_repeats_it(staged, encoder, tmp_path, monkeypatch):
    out = shutil.copytree(staged.out, tmp_path / "moved")
    whole_lines = journal(out)
    (out / "episodes.jsonl").write_text("\r\n".join(whole_lines)[:-20], newline="")
    monkeypatch.delattr(Learner, "_learn")
    with pytest.warns(UserWarning, match=f"line {len(whole_lines)} is damaged"):
        again = compare(out, WHOLE, "--encoder", encoder)
    assert outcomes(again) == outcomes(staged.whole)
    assert len(journal(out)) == len(whole_lines) + 1


def test_a_narrower_run_maps_the_engines_cave_frames_and_leaves_no_stale_figure(
    staged, encoder, tmp_path
):
    out = shutil.copytree(staged.out, tmp_path / "moved")
    flags = f"{TINY} --task find_cave --method sbc --demo-counts 1"
    chart = compare(out, flags, "--encoder", encoder)["findings"]["map"]
    (demo,) = find_demos(scripted_folder(Settings(), out) / "find_cave")
    truth = [frame.info["in_cave"] for frame in demo.annotations()][:-1]
    assert (chart["frames"], chart["cave_frames"]) == (len(truth), sum(truth))
    assert chart["cave_frames"] >= 100
    assert not (out / "figures/ablation.png").exists()
    assert list(out.glob("earlier/*/figures/ablation.png"))


def test_another_precision_makes_each_agent_anew_and_keeps_one_copy_of_the_index(
    staged, encoder, tmp_path
):
    out = shutil.copytree(staged.out, tmp_path / "moved")
    flags = f"{TINY} --task harvest_log --method sbc bc gail --demo-counts 2 --precision bfloat16"
    made = compare(out, flags, "--encoder", encoder)["settings"]["checkpoints"]["harvest_log"]
    configs = [json.loads(Path(x, "config.json").read_text()) for x in made.values()]
    assert [x.get("training", x)["precision"] for x in configs] == ["bfloat16"] * 3
    assert len([*Path(made["S-BC (2)"]).parent.rglob("*.safetensors")]) == 2  # One is the encoder.


def test_the_record_commands_episodes_are_reused_and_a_stray_one_is_refused(tmp_path):
    settings = Settings(task=("harvest_log",), demo_counts=(2,), resolution=(64, 36))
    folder = scripted_folder(settings, tmp_path) / "harvest_log"
    record = ["record", "--task", "harvest_log", "--resolution", "64", "36", "--out", str(folder)]
    main([*record, "--episodes", "1"])
    gather(settings, tmp_path, Workers(1))
    assert [demo.metadata["seed"] for demo in find_demos(folder)] == [0, 1]
    main([*record, "--episodes", "1", "--policy", "random", "--step-limit", "2"])
    assert len(gather(settings, tmp_path, Workers(1))["harvest_log"].demos) == 2  # That one failed.
    write_demos(folder, "a-stray")
    with pytest.raises(ValueError, match="stands where seed 0's belongs"):
        gather(settings, tmp_path, Workers(1))


def test_a_seed_that_the_teacher_loses_is_made_up_for_by_the_next(tmp_path, monkeypatch):
    class IdlesInSeed0:
        def __init__(self, env):
            self._teacher = env.unwrapped.make_teacher()

        def reset(self, seed):
            self._teacher.reset(seed)
            self.act = self._teacher.act if seed else lambda obs: {}

    monkeypatch.setattr(
        "benchmarks.experiments.imitation.demonstrations.make_teacher", IdlesInSeed0
    )
    settings = Settings(task=("harvest_log",), demo_counts=(1,), resolution=(64, 36))
    (demo,) = gather(settings, tmp_path, Workers(1))["harvest_log"].demos
    assert (demo.metadata["seed"], demo.success) == (1, True)
    with pytest.raises(ValueError, match="Seeds 0 to 1 are demonstrated"):
        gather(dataclasses.replace(settings, seed=1), tmp_path, Workers(1))


def test_each_set_of_a_scenarios_demonstrations_plays_its_share_of_the_seeds(tmp_path, encoder):
    flags = "--task health_gathering --method sbc random --demo-counts 1 --demo-sets 2 --episodes 2"
    results = compare(tmp_path, f"{flags} --step-limit 12 --resolution 64 36 --encoder", encoder)
    recorded = [demo.metadata for demo in find_demos(tmp_path / "demos")]
    assert sorted(each["seed"] for each in recorded) == [0, 100_000]
    assert {each["engine_options"]["controls"] for each in recorded} == {"scenario"}
    assert len([*(tmp_path / "agents/health_gathering").iterdir()]) == 2
    played = [x for x in results["episodes"] if x["condition"] == "S-BC (1)"]
    assert sorted(x["seed"] for x in played) == [1_000_000, 1_000_001]
    assert all(x["success"] is None and x["reward"] >= 21 for x in played)  # 1 for each tic alive.
    blind = [x["seed"] for x in results["episodes"] if x["condition"] == "blind replay"]
    assert sorted(blind) == [1_000_000, 1_000_001]


def test_the_blind_replay_wins_the_scene_that_it_was_recorded_in_and_not_another(tmp_path):
    settings = Settings(task=("my_way_home",), demo_counts=(1,), resolution=(64, 36))
    folder = gather(settings, tmp_path, Workers(1))["my_way_home"].folder
    agent = BlindReplay(first_demo(folder))
    with TaskEnvs(settings, "my_way_home")() as env:
        assert [play(env, agent, seed).success for seed in (0, 1, 0)] == [True, False, True]
