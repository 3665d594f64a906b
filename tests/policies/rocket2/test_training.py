"""Real training runs in Doom, on tiny budgets."""

import contextlib
import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from crossview.cli import main
from envwrappers.doom.training_envs import task_with_teacher
from envwrappers.runtime.files import locked
from envwrappers.runtime.outputs import LOCK_FILE
from envwrappers.tasks import LANDMARK_OFFSET
from policies import Rocket2Policy
from policies.rocket2.training.collection import collect_round
from policies.rocket2.training.replay import Replay, labelled_image
from policies.rocket2.training.settings import TrainingSettings
from policies.rocket2.training.train import PointerTrainer, train_rocket2
from tests.faults import kill_midway
from tests.processes import wait_until, wait_until_gone

TINY = TrainingSettings(
    tasks=("interact_chest",),
    rounds=3,
    episodes_per_round=4,
    updates_per_round=4,
    teacher_rounds=1,
    images_per_update=22,
)
TINY_FLAGS = (
    "--tasks interact_chest --rounds 3 --episodes-per-round 4 --updates-per-round 4 "
    "--teacher-rounds 1 --images-per-update 22"
)


def test_hand_worked_labels():
    vision = Rocket2Policy.load("nano").network.vision
    instances = np.zeros((144, 256), np.uint8)
    instances[16:32, 32:56] = 1  # One and a half cells of 16 pixels.
    instances[0:16, 0:16] = 3 + LANDMARK_OFFSET
    row = labelled_image(vision, np.zeros((144, 256, 3), np.uint8), instances)
    expected = [44 / 256, 24 / 144, 32 / 256, 16 / 144, 56 / 256, 32 / 144]
    np.testing.assert_allclose(row["place"][0], expected, 1e-6)
    assert row["coverage"][0, 1, 2:4].tolist() == [1, 0.5] and row["coverage"].sum() == 1.5
    assert row["landmarks"][2, 0, 0] == row["landmarks"].sum() == 1


def test_all_three_losses_fall_and_only_training_seeds_are_played(tmp_path):
    seeds = []

    def spied_task(task, resolution):
        env, teacher = task_with_teacher(task, resolution)
        reset = env.reset
        env.reset = lambda seed, options: seeds.append(seed) or reset(seed=seed, options=options)
        return env, teacher

    settings = replace(TINY, rounds=1, decay_rounds=1, updates_per_round=80)
    collect_round(spied_task, settings, 0, "nano", tmp_path / "round")
    trainer = PointerTrainer(spied_task, settings, torch.device("cpu"))
    replay = Replay([tmp_path / "round"])
    log = [trainer.update(trainer.draw(replay, number), number) for number in range(80)]
    for name in ("cloning", "consistency", "visibility"):
        early, late = (np.mean([row[name] for row in part]) for part in (log[:6], log[-6:]))
        assert late < early / 2, name
    assert len(set(seeds)) == 4 and max(seeds) < 1_000_000


def test_a_command_that_is_interrupted_and_then_killed_resumes_to_the_same_weights(
    tmp_path, unbroken_run
):
    out = tmp_path / "my run"
    arguments, log = ["train", "rocket2", *TINY_FLAGS.split(), "--out", out], out / "log.jsonl"
    command = [sys.executable, "-m", "crossview", *arguments]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        wait_until(lambda: run.poll() or (log.exists() and log.read_text()), "round 1 ends", 200)
        descendants = run.children(recursive=True)
        run.send_signal(signal.SIGINT)
        assert "again to resume" in run.communicate()[1]
    wait_until_gone(descendants)

    def the_worker_plays():
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if process not in earlier and process.name() == "vizdoom":
                    return True
        return False

    earlier = psutil.Process().children(recursive=True)
    kill_midway(main, arguments, the_worker_plays)
    assert len(log.read_text().splitlines()) < 3

    resumed = Rocket2Policy.load(train_rocket2(task_with_teacher, TINY, out))
    assert resumed.checkpoint_sha256 == Rocket2Policy.load(unbroken_run.parent).checkpoint_sha256
    assert [json.loads(line)["round"] for line in log.read_text().splitlines()] == [1, 2, 3]


@pytest.fixture(scope="module")
def unbroken_run(tmp_path_factory):
    return train_rocket2(task_with_teacher, TINY, tmp_path_factory.mktemp("unbroken"))


def test_tensorboard_has_each_update_and_the_learners_success(unbroken_run):
    events = EventAccumulator(str(unbroken_run.parent / "tensorboard")).Reload()
    log = [json.loads(x) for x in (unbroken_run.parent / "log.jsonl").read_text().splitlines()]
    for name in ("cloning", "consistency", "visibility"):
        values = np.reshape([x.value for x in events.Scalars(f"training/{name}")], (3, 4))
        assert values.mean(1) == pytest.approx([record[name] for record in log])
    assert [x.step for x in events.Scalars("throughput/updates_per_second")] == [*range(1, 13)]
    played = [record["learner_success"] for record in log if "learner_success" in record]
    assert [x.value for x in events.Scalars("evaluation/learner_success")] == pytest.approx(played)


def test_other_settings_or_files_are_never_overwritten(unbroken_run, tmp_path):
    with pytest.raises(ValueError, match="seed was 0, not 1"):
        train_rocket2(task_with_teacher, replace(TINY, seed=1), unbroken_run.parent)
    with (
        locked(unbroken_run.parent / LOCK_FILE),
        pytest.raises(ValueError, match="Another"),
    ):
        train_rocket2(task_with_teacher, TINY, unbroken_run.parent)
    (tmp_path / "thesis.tex").write_text("")
    with pytest.raises(ValueError, match="holds other files"):
        train_rocket2(task_with_teacher, TINY, tmp_path)


def test_a_mistyped_task_leaves_no_run_behind(tmp_path):
    with pytest.raises(ValueError, match="Unknown task 'hnut'"):
        train_rocket2(task_with_teacher, replace(TINY, tasks=("hnut",)), tmp_path / "run")
    assert not (tmp_path / "run").exists()
