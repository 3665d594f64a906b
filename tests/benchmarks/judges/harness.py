"""A game whose frames are given in advance, and pictures that are plainly a cave's or not."""

from typing import ClassVar

import numpy as np
from PIL import Image

from envwrappers import CrossViewEnv
from envwrappers.base import Frame
from envwrappers.mapping import ActionMapping
from tests.envwrappers.demos.harness import BINDINGS, Walker

RESOLUTION = (32, 18)


def picture(in_cave, seed=0):
    """Dark blue or bright green, with noise. Swapping red and blue changes it."""
    colour = (10, 30, 70) if in_cave else (120, 200, 60)
    noise = np.random.default_rng(seed).integers(20, size=(*RESOLUTION[::-1], 3))
    return (noise + colour).astype(np.uint8)


def pictures(labels, seed=0):
    return np.stack([picture(each, seed + index) for index, each in enumerate(labels)])


def write_pictures(folder, count=8):
    for name in ("cave", "outside"):
        (folder / name).mkdir(parents=True)
        for seed in range(count):
            Image.fromarray(picture(name == "cave", seed)).save(folder / name / f"{seed}.png")
    return folder


class Film(CrossViewEnv):
    """Shows the first frame at a reset and one more at each step. The last ends the episode."""

    mappings: ClassVar = {"calibrated": ActionMapping("Film", "calibrated", BINDINGS, "any", "1")}

    def __init__(self, frames, in_cave=None, success=False, **options):
        super().__init__(resolution=frames.shape[2:0:-1], **options)
        self.frames, self.in_cave, self.success = frames, in_cave, success
        self.seeds = []

    def make_teacher(self, decoy=False):
        return Walker()

    def _begin(self, seed, options):
        self.seeds.append(seed)
        return Frame(self.frames[0], self._info(0))

    def _advance(self, action):
        index = self.steps + 1
        ends = index == len(self.frames) - 1
        won = ends and self.success
        return Frame(self.frames[index], self._info(index), 0.25, terminated=ends, success=won)

    def _info(self, index):
        return {} if self.in_cave is None else {"in_cave": self.in_cave[index]}

    def _stop(self):
        pass


def play_out(env):
    """Return what each step of one episode gave, less the observation."""
    env.reset(seed=0)
    steps = [env.step({})[1:]]
    while not any(steps[-1][1:3]):
        steps.append(env.step({})[1:])
    return steps


class DarkMeansCave:
    def probabilities(self, frames):
        return np.where(np.mean(frames, axis=(1, 2, 3)) < 90, 0.75, 0.25)
