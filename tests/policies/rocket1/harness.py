"""A stand-in for SAM 2's tracker."""

import numpy as np


class StillTracker:
    """Fills a box, and tracks by leaving the mask where it was. It lists its calls."""

    def __init__(self):
        self.calls = []

    def outline(self, frame, box):
        self.calls.append("outline")
        left, top, right, bottom = np.round(box * np.tile(frame.shape[1::-1], 2)).astype(int)
        mask = np.zeros(frame.shape[:2], np.uint8)
        mask[top:bottom, left:right] = 1
        return mask

    def start(self, frame, mask):
        self.calls.append("start")
        self._mask = mask
        return self

    def advance(self, frame):
        self.calls.append("advance")
        return self._mask
