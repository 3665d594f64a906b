"""Every training, for two tiny rounds on drawn games, and ways to compare their runs."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import torch

import policies
from benchmarks.judges import CaveSettings, train_cave_classifier
from envwrappers import Interaction, noop_action
from envwrappers.demos import record_episodes
from envwrappers.tasks import LANDMARK_OFFSET
from policies.rocket1.train import Rocket1TrainingSettings, train_rocket1
from policies.rocket2 import PRESETS
from policies.rocket2.training.clips import ClipSettings, train_on_clips
from policies.vpt.train import PretrainingSettings, pretrain
from tests.benchmarks.judges.harness import Film, pictures
from tests.policies.rocket2.drawn_clips import SMALL_PAPER, draw_clips
from tests.policies.tuning.harness import save_tiny_vpt
from tests.policies.tuning.lamps import Lamps, Teacher

_CACHES = {"episodes", "frames", "latents"}
_ROUNDS = {"rounds": 2, "updates_per_round": 2}
BC = {"epochs": 1, "lanes": 3, "chunk_steps": 2, "updates_per_round": 4}


class Boxes(gym.Env):
    """Noise, labelled with boxes in random places, for a random number of steps."""

    def __init__(self, resolution):
        self._shape = resolution[::-1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps_left = self.np_random.integers(6, 10)
        view, instances = self._draw()
        instances[:9, :9] = 1
        mask = (instances == 1).view(np.uint8)
        self._goal = {"goal_view": view, "goal_mask": mask, "interaction": Interaction.USE}
        obs, *_, info = self.step({})
        return obs, info | {"goal_instances": instances}

    def step(self, action):
        (view, instances), self._steps_left = self._draw(), self._steps_left - 1
        info = {"instances": instances, "success": bool(action.get("forward"))}
        return {"pov": view, **self._goal}, 0, self._steps_left < 0, False, info

    def _draw(self):
        instances = np.zeros(self._shape, np.uint8)
        for label in (2, 2 + LANDMARK_OFFSET, 1 + LANDMARK_OFFSET, 1):
            top, left = self.np_random.integers(self._shape)
            instances[top : top + 30, left : left + 30] = label * (self.np_random.random() < 0.8)
        return self.np_random.integers(256, size=(*self._shape, 3), dtype=np.uint8), instances


class Whims:
    def reset(self, seed=None):
        pass

    def act(self, obs):
        red, green, _ = obs["pov"][0, 0].tolist()
        return noop_action() | {"forward": red % 2, "camera": np.float32([0, green % 5])}


def _task(task, resolution):
    return Boxes(resolution), Whims()


def _play(task, tasks):
    return Boxes((96, 48)), [Whims() for _ in tasks]


def _cave():
    labels = [False, True] * 2
    return Film(pictures(labels), labels)


def _in_a_thread():
    """A worker process would take seconds to import torch. Each method's own tests start one."""
    return mock.patch("policies.training.cache.BackgroundWorker", ThreadPoolExecutor)


def write_data(folder):
    draw_clips(folder / "clips")
    record_episodes(Lamps, Teacher, range(5), folder / "demos")
    save_tiny_vpt(folder / "base")
    return folder


def rocket2(data, out, device="cpu", **changes):
    # The second round is played by the learner. An update has three clips, or eight.
    sizes = {"episodes_per_round": 4, "teacher_rounds": 1, "images_per_update": 33}
    settings = policies.Rocket2TrainingSettings(tasks=("a",), learner_share=1, **_ROUNDS, **sizes)
    with _in_a_thread():
        policies.train_rocket2(_task, replace(settings, **changes), out, device)


def rocket1(data, out, device="cpu", **changes):
    settings = Rocket1TrainingSettings(("a",), episodes_per_round=2, clips_per_update=2, **_ROUNDS)
    with _in_a_thread():
        train_rocket1(_task, replace(settings, **changes), out, device)


def nano_on_clips(data, out, device="cpu", **changes):
    settings = ClipSettings(clips_per_update=3, held_out_share=0.5, seed=3, **_ROUNDS)
    train_on_clips(data / "clips", out, replace(settings, **changes), device)


def paper_on_clips(data, out, device="cpu", **changes):
    sizes = {"clips_per_update": 2, "clips_per_pass": 1, "clip_steps": 2, "window_steps": 1}
    quick = {"rounds": 2, "updates_per_round": 1, "warm_up_updates": 0, "precision": "float32"}
    settings = ClipSettings("paper", None, "random", "random", held_out_share=0, **sizes, **quick)
    with mock.patch.dict(PRESETS, paper=SMALL_PAPER):
        train_on_clips(data / "clips", out, replace(settings, **changes), device)


def bc(data, out, device="cpu", **changes):
    # The first round ends inside a demonstration. Later one lane has nothing left to read.
    settings = policies.BCSettings(data / "base", **BC | changes)
    policies.train_bc(data / "demos", out, settings, device)


def gail(data, out, device="cpu", **changes):
    sizes = {"envs": 2, "rollout_steps": 8, "rollouts_per_round": 1, "batch_size": 16}
    sizes["cloning_updates"] = 2
    settings = policies.GAILSettings(data / "base", 3, steps=32, discriminator_updates=2, **sizes)
    policies.train_gail(data / "demos", Lamps, out, replace(settings, **changes), device)


def vpt(data, out, device="cpu", **changes):
    settings = PretrainingSettings(("a",), 2, 9, updates_per_round=1, clips_per_update=1)
    with _in_a_thread():
        pretrain(_play, replace(settings, **changes), out, device)


def cave(data, out, device="cpu", **changes):
    train_cave_classifier(_cave, out, CaveSettings(episodes=3, epochs=2, **changes), device)


DISTRIBUTED = (rocket2, nano_on_clips, paper_on_clips, bc)
SINGLE_PROCESS = (rocket1, gail, vpt, cave)
TRAININGS = (*DISTRIBUTED, *SINGLE_PROCESS)


def hang_before_a_move(arguments):
    """Train until a file has been written, and is about to get its name."""
    name, data, out, moment = arguments
    out, caches_moved = Path(out), []

    def hang(event, details):
        if event != "os.rename" or not (target := Path(details[1])).is_relative_to(out):
            return
        if _CACHES & set(target.relative_to(out).parts):
            caches_moved.append(target)
        in_second_round = target.name == "state.pt" and rounds_logged(out) == 1
        if {"caching": len(caches_moved) == 2, "saving": in_second_round}[moment]:
            out.with_name(moment).touch()
            time.sleep(600)

    sys.addaudithook(hang)
    globals()[name](Path(data), out)


def rounds_logged(run):
    return len(read_log(run)) if (run / "log.jsonl").exists() else 0


def read_log(run):
    """Return all but the times."""
    records = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return [{name: x for name, x in record.items() if name != "seconds"} for record in records]


def read_state(run):
    return torch.load(run / "state.pt", weights_only=True)


def assert_same_run(run, other):
    for file in ("policy/model.safetensors", "policy/config.json"):
        assert (run / file).read_bytes() == (other / file).read_bytes(), file
    assert read_log(run) == read_log(other)
    assert _kept_files(run) == _kept_files(other)


def _kept_files(run):
    """Each attempt has its own file for TensorBoard."""
    files = {file.relative_to(run) for file in run.rglob("*")}
    return {file for file in files if file.parent.name != "tensorboard"}
