"""Contractor files made by hand, and a stand-in for SAM 2."""

import numpy as np

from tests.envwrappers.demos.harness import basalt_line, frame_number

STONE = "minecraft.mine_block:minecraft.stone"


def contractor_lines(count, rises=(), xpos=lambda tick: 0.0, buttons=()):
    """``rises`` are (line, counter). Line i turns by i counts, and a clock ticks in each."""
    totals, lines = {STONE: 700}, []
    for tick in range(count):
        totals["minecraft.custom:minecraft.play_one_minute"] = 5000 + tick
        for counter in (counter for line, counter in rises if line == tick):
            totals[counter] = totals.get(counter, 0) + 1
        place = {"xpos": xpos(tick), "ypos": 64.0, "zpos": -3.0}
        line = basalt_line(tick, dx=float(tick), buttons=list(buttons))
        lines.append(line | place | {"stats": dict(totals)})
    return lines


class ColumnTracker:
    """Marks the column with the frame's number, so a mask tells which frame it was made from."""

    def __init__(self, *_):
        pass

    def find(self, frame, *_):
        mask = np.zeros(frame.shape[:2], np.uint8)
        mask[:, frame_number(frame)] = 1
        return mask

    def follow(self, frames, first_mask, turns):
        assert frame_number(frames[0]) == first_mask[0].argmax()
        return (self.find(frame) for frame in frames[1:])


class BrightnessTracker:
    """Marks the brighter pixels of any frame."""

    def __init__(self, *_):
        pass

    def find(self, frame, *_):
        return (frame[..., 0] > frame[..., 0].mean()).astype(np.uint8)

    find_standing = find

    def follow(self, frames, first_mask, turns):
        return map(self.find, frames[1:])
