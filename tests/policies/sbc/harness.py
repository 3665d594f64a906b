"""Tables of hand-written latents, and folders of noise whose actions name their own frames."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from envwrappers.actions import BUTTONS
from envwrappers.demos import Demo, VideoWriter
from policies.encoders import Encoder
from policies.sbc import SBCSettings, Thresholds
from policies.sbc.follower import Follower
from policies.sbc.table import Entry, Table
from tests.envwrappers.demos.harness import basalt_line, write_segment
from tests.policies.vpt import tiny

NEVER = Thresholds(
    longest_follow_steps=1000,
    shortest_follow_steps=1,
    divergence_factor=1.0,
    divergence_floor=1000.0,
    patience_steps=1,
    hard_distance=1000.0,
)
LENGTHS = {"a": 5, "b": 40, "c": 7}  # b is longer than one of the chunks that are encoded.


def table_of(*demos, actions=None):
    """Each demonstration, named a, b, c..., is a list of latents: numbers or vectors."""
    latents = np.concatenate([np.reshape(each, (len(each), -1)) for each in demos])
    actions = actions or [{}] * len(latents)
    entries = (
        Entry(Demo(name, Path(f"{name}.mp4"), Path(f"{name}.jsonl")), name, len(each))
        for name, each in zip("abcdefghijkl", demos, strict=False)
    )
    return Table(
        tuple(entries),
        latents.astype(np.float16),
        np.array([[action.get(name, 0) for name in BUTTONS] for action in actions], np.uint8),
        np.array([action.get("camera", (0, 0)) for action in actions], np.float32),
        np.concatenate([np.arange(len(each)) for each in demos]),
    )


def follow(table, latents, settings=None, thresholds=NEVER, **changes):
    """Return the trace of an agent that sees these latents, whatever it does."""
    settings = settings or SBCSettings(avoid_loops=False)
    follower = Follower(table, replace(thresholds, **changes), settings)
    seen = np.reshape(latents, (len(latents), -1)).astype(np.float16)
    return [follower.step(latent, step) for step, latent in enumerate(seen)]


class CornerEncoder(Encoder):
    """Every value of a latent is the red of the top left pixel."""

    identity, source = "corner", ""

    def __init__(self, size=1024, scale=1.0):
        self.size, self._scale = size, scale

    def advance(self, frames, state=None):
        return frames[:, :, 0, 0, :1] * np.full(self.size, self._scale, np.float32), None


def frames_of(name, count=None):
    return tiny.frames(count or LENGTHS[name], seed=zlib.crc32(name.encode()))


def write_demo(stem, frames, lines=None):
    """Unless the lines say otherwise, frame i turns by 3 (i + 1) degrees."""
    lines = lines or [basalt_line(tick, dx=20.0 * (tick + 1)) for tick in range(len(frames))]
    write_segment(stem, lines, frames=0)
    with VideoWriter(stem.with_suffix(".mp4"), lossless=True) as video:
        for frame in frames:
            video.add(frame)


def play(policy, frames):
    """Return each step's demonstration and frame, in a new episode that shows these frames."""
    policy.reset()
    for frame in frames:
        policy.act(tiny.observation(frame))
    return [(step.demo, step.frame) for step in policy.trace]


def in_order(name, count=None):
    return [(name, frame) for frame in range(count or LENGTHS[name])]


def names(policy):
    return [demo.name for demo in policy.demos]
