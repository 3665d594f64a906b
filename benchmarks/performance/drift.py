"""How far one policy's action distribution lies from another's, on the same inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

_HEADS = ("buttons_logp", "camera_logp")

#: The fields of a step's inference, by name.
Outputs = Mapping[str, Any]


@dataclass(frozen=True)
class Drift:
    """Over some steps, the total variation distance of whole actions: buttons and camera.

    The distance is the share of probability that has moved, from 0 to 1.

    Attributes:
        same_likeliest: the share of steps whose likeliest action is unchanged.
    """

    steps: int
    mean: float
    largest: float
    same_likeliest: float


def drift(exact: Sequence[Outputs], rough: Sequence[Outputs], temperature: float = 1.0) -> Drift:
    pairs = list(zip(exact, rough, strict=True))
    distances = [_distance(*pair, temperature) for pair in pairs]
    same = [all(a[head].argmax() == b[head].argmax() for head in _HEADS) for a, b in pairs]
    return Drift(len(pairs), float(np.mean(distances)), max(distances), float(np.mean(same)))


def largest_difference(exact: Sequence[Outputs], rough: Sequence[Outputs]) -> float:
    """Return it over every output of every step."""
    pairs = zip(exact, rough, strict=True)
    return float(np.max([np.abs(a[name] - b[name]).max() for a, b in pairs for name in a]))


def _distance(exact: Outputs, rough: Outputs, temperature: float) -> float:
    joints = [
        np.outer(*(softmax(each[head].astype(np.float64) / temperature) for head in _HEADS))
        for each in (exact, rough)
    ]
    return float(np.abs(joints[0] - joints[1]).sum() / 2)
