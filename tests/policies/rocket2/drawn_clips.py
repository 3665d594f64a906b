"""Clips in which the player turns towards a square, and a small network of the paper's kind."""

import numpy as np

from envwrappers import Interaction, noop_action
from envwrappers.demos import Demo, Step
from envwrappers.demos.step_events import CENTRE, InteractionEvent
from policies.blocks.vit import ViTSize
from policies.relabelling import RelabelSettings
from policies.relabelling.clips import Footage, write_clip
from policies.relabelling.spans import Span
from policies.rocket2.settings import FusionSettings, Rocket2Settings

SMALL_VIT = ViTSize(64, 1, 16)
SMALL_PAPER = Rocket2Settings(
    FusionSettings(view=SMALL_VIT, mask=SMALL_VIT, layers=1, view_tokens=2),
    width=16,
    heads=1,
    temporal_layers=1,
    memory_steps=4,
)


def square(left):
    mask = np.zeros((32, 64), np.uint8)
    mask[8:16, left : left + 8] = 1
    return mask


def picture(mask):
    """Where the square does not show, a pale wall hides it."""
    return mask[..., None] * np.uint8([200, 0, 0]) + np.uint8(40 if mask.any() else 220)


def draw_clip(folder, recording, masks, yaw, labelled):
    """``labelled`` are the steps whose masks are kept."""
    file = folder.parent / f"{recording}.mp4"
    file.write_text(recording)  # All that a clip takes from its recording is the fingerprint.
    action = noop_action() | {"forward": 1, "camera": np.float32([0, yaw])}
    steps = [Step(at, picture(mask), action, False, False) for at, mask in enumerate(masks)]
    span = Span(0, len(masks) - 1, InteractionEvent(Interaction.MINE, "square"), CENTRE)
    kept = {step: masks[step] for step in labelled}
    footage = Footage(span, steps, steps[-1].frame)
    return write_clip(folder, Demo(recording, file, file), footage, kept, RelabelSettings(), True)


def draw_clips(folder):
    for recording, left, yaw in (("a", 8, -10), ("b", 48, 10)):
        draw_clip(folder, recording, [0 * square(0), *[square(left)] * 3], yaw, (0, 3))
    draw_clip(folder, "b", [square(40)] * 3, 10, (0, 1, 2))
    return folder
