"""Streams one demonstration through the encoder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from envwrappers.actions import BUTTONS, Action
from envwrappers.codec import BUTTON_GROUPS, CAMERA_BINS, degrees_to_bins
from envwrappers.demos import Demo, Problem, Step
from policies.encoders import Encoder
from policies.sbc.settings import SBCSettings
from policies.sbc.table import Entry, Table, join

_FRAMES_HELD = 32
_VPT_BUTTONS = ("inventory", *(name for group in BUTTON_GROUPS for name in group))


def encode_demo(demo: Demo, encoder: Encoder, settings: SBCSettings, scratch_folder: Path) -> Table:
    """Return its rows, encoded from a fresh memory. Damage is noted in its entry."""
    fingerprint, problems = demo.fingerprint, list[Problem]()
    steps = _kept_steps(demo.steps(on_problem=problems.append), settings)
    table = join(_encode_chunks(steps, encoder), encoder.size, scratch_folder)
    # The paths are left out, because the folder may have moved when this is read again.
    notes = tuple(str(replace(each, file=Path(each.file.name))) for each in problems)
    video_bytes = demo.video.stat().st_size if len(table) else 0
    return replace(table, entries=(Entry(demo, fingerprint, len(table), notes, video_bytes),))


def as_stored(latents: np.ndarray) -> np.ndarray:
    """Round latents to float16. Live ones are rounded too, so a frame is at 0 from itself."""
    with np.errstate(over="ignore"):
        halves = latents.astype(np.float16)
    if not np.isfinite(halves).all():
        raise ValueError("The encoder gave NaN, or a value beyond float16's limit of 65,504.")
    return halves


def is_null_for_vpt(action: Action) -> bool:
    """Say whether nothing is left of an action in VPT's buttons and camera bins.

    >>> from envwrappers import noop_action
    >>> is_null_for_vpt({**noop_action(), "ESC": 1, "camera": [0.15, 0]})
    True
    """
    still = (degrees_to_bins(action["camera"]) == CAMERA_BINS // 2).all()
    return bool(still) and not any(action[name] for name in _VPT_BUTTONS)


def _kept_steps(steps: Iterable[Step], settings: SBCSettings) -> Iterator[Step]:
    for step in steps:
        action = step.action
        if settings.whole_degrees:
            action = {**action, "camera": np.trunc(action["camera"])}
        if not (settings.skip_null_actions and is_null_for_vpt(action)):
            yield replace(step, action=action)


def _encode_chunks(steps: Iterator[Step], encoder: Encoder) -> Iterator[Table]:
    state = None
    while held := list(islice(steps, _FRAMES_HELD)):
        latents, state = encoder.advance(np.stack([step.frame for step in held])[None], state)
        yield Table(
            entries=(),
            latents=as_stored(latents[0]),
            buttons=np.array([[step.action[name] for name in BUTTONS] for step in held], np.uint8),
            camera=np.array([step.action["camera"] for step in held], np.float32),
            frames=np.array([step.index for step in held], np.int64),
        )
