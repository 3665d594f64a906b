"""Teaches an agent to look round before it goes for something that it is not sure of.

A teacher knows where its target is, and so never has to look. An agent that copies it goes for the
first thing that might be the target. Here the teacher's labels wait until the agent's own fusion
has a reason to go, which is a rule that the agent can follow from what it sees.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import maximum_filter1d

from envwrappers.actions import Action, noop_action
from envwrappers.codec import MAX_CAMERA_DEGREES, encode_action
from policies.rocket2.network import action_vector

CIRCLE_STEPS = round(360 / MAX_CAMERA_DEGREES)

# A thing scores differently in each frame, so the best of a circle may not be met again.
_SLACK_LOGITS = 0.8
# With a view of 80 degrees or more, this long a turn has shown everything.
_SEEN_ALL_STEPS = 28
# From the screen's edge, a teacher turns at its full rate for about this long before it walks.
_AIMING_STEPS = 5


def turning_action() -> Action:
    """What every teacher does while its target is out of sight."""
    return noop_action() | {"camera": np.array([0, MAX_CAMERA_DEGREES], np.float32)}


def opening_turn_steps(rows: np.ndarray) -> int:
    """Return for how many steps an episode does nothing but turn, from its start."""
    turned = np.isclose(rows["previous_action"][1:], action_vector(turning_action())).all(-1)
    return int(turned.cumprod().sum())


def steps_after_turning(length: int, turning_steps: int) -> np.ndarray:
    """Return the steps of an episode that begins with a circle, as if it had turned for so long.

    A circle ends where it began, so one that was played can stand for a turn of any length.
    """
    circle = np.arange(-turning_steps - 1, -1) % CIRCLE_STEPS + 1
    return np.concatenate([circle, np.arange(CIRCLE_STEPS, length)])


def patient_labels(
    rows: np.ndarray, peak_logits: np.ndarray, first_logit: float, turning_logit: float
) -> np.ndarray:
    """Return the rows' ``teacher``, with a turn in its place while the agent should look on.

    It may go for a peak of ``first_logit`` at the first step, of ``turning_logit`` while it turns,
    and once it has seen all round for the best that it saw. Where that is not the target, the
    label is -1: told to turn there, it would learn never to settle for a doubtful one. An agent
    that has set off has no time for another circle, so from then on the teacher's labels stand.
    """
    labels, end = rows["teacher"].copy(), opening_turn_steps(rows) + 1
    opening, logits = labels[:end], peak_logits[:end]
    bars = np.minimum(_highest_of_last(logits, CIRCLE_STEPS) - _SLACK_LOGITS, turning_logit)
    bars[:_SEEN_ALL_STEPS], bars[0] = turning_logit, first_logit
    sets_off = _highest_of_last(logits >= bars, _AIMING_STEPS)
    opening[~sets_off[:, None] & (opening[..., 0] >= 0)] = encode_action(turning_action())
    opening[sets_off & ~rows["visible"][:end, 0]] = -1
    return labels


def _highest_of_last(values: np.ndarray, steps: int) -> np.ndarray:
    return maximum_filter1d(values, steps, mode="nearest", origin=(steps - 1) // 2)
