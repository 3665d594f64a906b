"""A network that travels to workers as the way to load it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Pinned(Generic[Value]):
    """Each worker loads its own copy once, and refuses one that differs from the original.

    Args:
        name: for that refusal.
        mark: the attribute that tells copies apart, such as a hash of the weights.
        original: spares this process the loading.
    """

    def __init__(
        self, name: str, load: Callable[[], Value], mark: str, original: Value | None = None
    ) -> None:
        self._name, self._load, self._mark = name, load, mark
        self._copies = [load() if original is None else original]
        self._expected = getattr(self._copies[0], mark, None)

    def get(self) -> Value:
        if not self._copies:
            copy = self._load()
            if getattr(copy, self._mark, None) != self._expected:
                raise ValueError(
                    f"{self._name} changed during the run, or differs between nodes. "
                    "Use a copy that nothing writes to."
                )
            self._copies = [copy]
        return self._copies[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copies": []}
