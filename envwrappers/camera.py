"""Camera arithmetic that engines share."""

from __future__ import annotations

import math


def wrap_degrees(degrees: float) -> float:
    """Return the same angle within [-180, 180)."""
    return (degrees + 180.0) % 360.0 - 180.0


class CarryingAxis:
    """Rounds one axis's moves to an engine's whole units, and carries what is left to the next.

    >>> axis = CarryingAxis()
    >>> [axis.units(0.3, degrees_per_unit=1.0) for _ in range(10)]
    [0, 1, 0, 0, 0, 1, 0, 0, 1, 0]
    """

    def __init__(self) -> None:
        self._owed_degrees = 0.0

    def units(self, degrees: float, degrees_per_unit: float, limit: float = math.inf) -> int:
        """Return the units to move now, at most ``limit`` either way. The excess is carried too."""
        wanted = degrees + self._owed_degrees
        units = int(max(-limit, min(limit, round(wanted / degrees_per_unit))))
        self._owed_degrees = wanted - units * degrees_per_unit
        return units
