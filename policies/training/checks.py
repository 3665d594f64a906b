"""Checks on the named fields of a training's settings. ``None`` passes where it is the default."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any


def require_counts(settings: object, *names: str, least: int = 1) -> None:
    bound = "above zero" if least == 1 else f"{least} or more"
    _require(settings, names, bound, lambda x: x >= least)
    _require(settings, names, "a whole number", lambda x: type(x) is int)


def require_positive(settings: object, *names: str) -> None:
    _require(settings, names, "above zero", lambda x: 0 < x < math.inf)


def require_not_negative(settings: object, *names: str) -> None:
    _require(settings, names, "zero or more", lambda x: 0 <= x < math.inf)


def require_shares(settings: object, *names: str) -> None:
    _require(settings, names, "from 0 to 1", lambda x: 0 <= x <= 1)


def require_below_one(settings: object, *names: str) -> None:
    _require(settings, names, "at least 0 and below 1", lambda x: 0 <= x < 1)


def _require(
    settings: object, names: Iterable[str], wanted: str, holds: Callable[[Any], bool]
) -> None:
    for name in names:
        value = getattr(settings, name)
        is_unset = value is None and getattr(type(settings), name) is None
        if not is_unset and not (isinstance(value, int | float) and holds(value)):
            raise ValueError(f"{name} must be {wanted}, not {value!r}.")
