"""Pre-training, in real Doom on tiny budgets."""

import copy
import dataclasses

import gymnasium as gym
import numpy as np
import pytest
import torch

import policies
from crossview.cli import main
from envwrappers import FIRST_EVALUATION_SEED, IMITATION5
from envwrappers.doom.training_envs import survival_task_with_teachers
from policies.training.cache import read_entry
from policies.vpt.train import CLIP_STEPS, Play, PretrainingSettings, VPTTrainer, collect_round

TINY = PretrainingSettings(
    tasks=("harvest_log", "harvest_seed"),
    rounds=1,
    frames_per_round=60,
    updates_per_round=200,
    clips_per_update=2,
    decay_rounds=1,
)


class NotingResets(gym.Wrapper):
    def __init__(self, env, episodes):
        super().__init__(env)
        self._episodes = episodes

    def reset(self, *, seed=None, options=None):
        self._episodes.append({"seed": seed, "steps": 0})
        return super().reset(seed=seed, options=options)

    def step(self, action):
        self._episodes[-1]["steps"] += 1
        return super().step(action)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    episodes = []

    def make_play(task, tasks):
        env, teachers = survival_task_with_teachers(task, tasks)
        return NotingResets(env, episodes), teachers

    folder = tmp_path_factory.mktemp("play") / "round"
    collect_round(make_play, TINY, 0, None, folder)
    return Play(**read_entry(folder)), episodes


def test_play_is_on_training_seeds_and_no_clip_crosses_episodes(played):
    play, episodes = played
    assert all(each["seed"] < FIRST_EVALUATION_SEED for each in episodes)
    episode_of_frame = np.repeat(range(len(episodes)), [each["steps"] for each in episodes])
    assert len(episode_of_frame) == len(play.frames) >= TINY.frames_per_round
    last = play.clip_starts + CLIP_STEPS - 1
    assert (episode_of_frame[play.clip_starts] == episode_of_frame[last]).all()
    assert set(play.player) == {0, 1}
    assert (play.actions[:, 0] != play.actions[:, 1]).any()


def test_losses_fall_and_a_restored_trainer_takes_the_same_step(played):
    def update(trainer, number):
        return trainer.update(trainer.draw([played[0]], number), number)

    trainer, restored = (VPTTrainer(None, TINY, torch.device("cpu")) for _ in range(2))
    losses = [update(trainer, number) for number in range(30)]
    on_the_first_batch = update(trainer, 0)
    for name in ("cloning", *TINY.tasks):
        assert on_the_first_batch[name] < 0.9 * losses[0][name]
    restored.load_state_dict(copy.deepcopy(trainer.state_dict()))
    for number in (30, 31):
        assert update(restored, number) == update(trainer, number)


def test_the_command_gives_an_encoder(tmp_path):
    flags = "--tasks harvest_log --rounds 1 --frames-per-round 9 --updates-per-round 2"
    main(["train", "vpt-nano", *flags.split(), "--clips-per-update", "1", "--out", str(tmp_path)])
    frames = np.zeros((3, 36, 64, 3), np.uint8)
    assert policies.VPTEncoder.load(tmp_path / "policy").encode(frames).shape == (3, 128)


@pytest.mark.parametrize(
    ("flags", "cause"), [("--tasks harvest_logs", "Unknown task"), ("--rounds 0", "rounds must")]
)
def test_bad_settings_write_nothing(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["train", "vpt-nano", *flags.split(), "--out", str(tmp_path / "run")])
    assert cause in f"{stopped.value} {capsys.readouterr().err}"
    assert not (tmp_path / "run").exists()


def test_the_defaults_made_the_shipped_weights_and_left_the_spider_out():
    training = policies.load("vpt-nano").details["training"]
    defaults = dataclasses.asdict(PretrainingSettings())
    assert {"precision": "float32", **training} == {
        **defaults,
        "tasks": list(defaults["tasks"]),
        "rounds_done": defaults["rounds"],
    }
    assert set(IMITATION5) - set(training["tasks"]) == {"combat_spider"}
