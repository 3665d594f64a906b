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


def steps_turned(previous_actions: np.ndarray) -> np.ndarray:
    """Return the steps in a row that the agent has only turned, given each ``action_vector``."""
    turned = np.isclose(previous_actions, action_vector(turning_action())).all(-1)
    steps = np.arange(len(turned))
    return steps - np.maximum.accumulate(np.where(turned, -1, steps))


def begins_with_circle(rows: np.ndarray) -> bool:
    turned = steps_turned(rows["previous_action"][: CIRCLE_STEPS + 1])
    return bool(turned[-1] == CIRCLE_STEPS)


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
    label is -1: told to turn there, it would learn never to settle for a doubtful one.
    """
    turned = steps_turned(rows["previous_action"])
    best = _highest_of_last(peak_logits, CIRCLE_STEPS) - _SLACK_LOGITS
    bars = np.where(turned < _SEEN_ALL_STEPS, turning_logit, np.minimum(best, turning_logit))
    bars[0] = first_logit
    is_under_way = (turned == 0) & (np.arange(len(rows)) > 0)
    goes_on = _highest_of_last(is_under_way, _AIMING_STEPS)
    sets_off = _highest_of_last(peak_logits >= bars, _AIMING_STEPS) & ~goes_on
    labels = rows["teacher"].copy()
    labels[~(goes_on | sets_off)[:, None] & (labels[..., 0] >= 0)] = encode_action(turning_action())
    labels[sets_off & ~rows["visible"][:, 0]] = -1
    return labels


def _highest_of_last(values: np.ndarray, steps: int) -> np.ndarray:
    return maximum_filter1d(values, steps, mode="nearest", origin=(steps - 1) // 2)
