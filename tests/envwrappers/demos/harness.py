"""A game of noise, and BASALT files made without the package's writers."""

import json
import tracemalloc
from typing import ClassVar

import cv2
import numpy as np

from envwrappers import CrossViewEnv, EngineCrashed, Goal
from envwrappers.base import Frame
from envwrappers.demos import RecordDemos
from envwrappers.mapping import CONTROLS, ActionMapping, dropped

BINDINGS = dict.fromkeys(CONTROLS, dropped("noise"))


class NoiseEnv(CrossViewEnv):
    """Noise is the hardest picture to keep exact. The episode is won at step ``length``."""

    mappings: ClassVar = {"calibrated": ActionMapping("Noise", "calibrated", BINDINGS, "any", "1")}

    def __init__(self, task="noise", length=4, crashes=0, resolution=(47, 35), **options):
        super().__init__(resolution=resolution, **options)
        self.task_name, self.length, self.crashes = task, length, crashes

    def _begin(self, seed, options):
        self.rng = np.random.default_rng(seed)
        return Frame(self.picture(), self._info(), goal=Goal(self.picture(), self.mask(), "mine"))

    def _advance(self, action):
        if self.crashes and self.steps == 2:
            self.crashes -= 1
            raise EngineCrashed("step", "as planned")
        won = self.steps + 1 == self.length
        info = self._info() | {"events": [{"event": "won", "x": np.float32(0.5)}] * won}
        return Frame(self.picture(), info, self.steps / 3, terminated=won, success=won)

    def _stop(self):
        pass

    def picture(self):
        return self.rng.integers(256, size=(*self.resolution[::-1], 3), dtype=np.uint8)

    def mask(self):
        mask = self.rng.integers(2, size=self.resolution[::-1], dtype=np.uint8)
        mask[0, 0] = 1
        return mask

    def _info(self):
        pose = dict(zip(("x", "y", "z", "pitch", "yaw"), self.rng.random(5).tolist(), strict=True))
        masks = {"target_mask": self.mask(), "instances": 101 * self.mask() + self.mask()}
        return {"pose": pose, **masks, "events": []}


class Walker:
    def __init__(self, env=None):
        pass

    def reset(self, seed=None):
        pass

    def act(self, obs):
        return {"forward": 1}


def record_noise(folder, actions, seed=0, **options):
    """Return the demonstration, and the (observation, reward, info) of each live frame."""
    with RecordDemos(NoiseEnv(length=len(actions), **options), folder) as env:
        obs, info = env.reset(seed=seed)
        live = [(obs, 0.0, info)]
        for action in actions:
            obs, reward, _, _, info = env.step(action)
            live.append((obs, reward, info))
    return env.last_demo, live


def basalt_line(tick, keys=(), gui=False, hotbar=0, milli=None, **mouse):
    at_rest = {"x": 640.0, "y": 360.0, "dx": 0.0, "dy": 0.0, "buttons": [], "newButtons": []}
    keyboard = {"keys": [f"key.keyboard.{key}" for key in keys], "newKeys": [], "chars": ""}
    line = {"mouse": at_rest | mouse, "keyboard": keyboard, "hotbar": hotbar, "tick": tick}
    return line | {"isGuiOpen": gui} | ({} if milli is None else {"milli": milli})


def turning_lines(count):
    """Line i turns by i degrees times three."""
    return [basalt_line(tick, dx=20.0 * tick) for tick in range(count)]


def write_segment(stem, lines, frames=None, size=(64, 36)):
    """Write a pair whose frame i is a flat grey of 20 i + 20. A line is a record, or its bytes."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    texts = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]
    stem.with_suffix(".jsonl").write_bytes(b"\n".join(texts) + b"\n")
    video = cv2.VideoWriter(
        str(stem.with_suffix(".mp4")), cv2.VideoWriter.fourcc(*"mp4v"), 20, size
    )
    for index in range(len(lines) + 1 if frames is None else frames):
        video.write(np.full((*size[::-1], 3), (20 * index + 20) % 256, np.uint8))
    video.release()
    return stem.with_suffix(".jsonl")


def frame_number(frame):
    return round(np.median(frame) / 20) - 1


def peak_bytes(work):
    """Return the most memory that the work's objects and arrays take at once."""
    work()  # What a first call imports must not count.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
