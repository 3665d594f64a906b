"""What is wrong with a recording, and how the reader says so."""

from __future__ import annotations

import json
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError


@dataclass(frozen=True)
class Problem:
    """Damage that the reader worked round.

    Attributes:
        line: counted from 1, as editors do; ``None`` when the whole file is meant.
        kind: a short name to group by, such as ``"bad_line"``; docs/formats.md lists them.
        message: what was found, and what was done about it.
    """

    file: Path
    line: int | None
    kind: str
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}, line {self.line}"
        return f"{place}: {self.message}"


OnProblem = Callable[[Problem], None]


class LineReporter:
    """Reports the problems of one file, each kind a few times at most."""

    def __init__(self, file: Path, on_problem: OnProblem) -> None:
        self._file = file
        self._on_problem = on_problem
        self._counts: Counter[str] = Counter()

    def __call__(self, line: int | None, kind: str, message: str, most: int = 10) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= most:
            more = " Later ones like it are not listed." if self._counts[kind] == most else ""
            self._on_problem(Problem(self._file, line, kind, message + more))


class DemoWarning(UserWarning):
    """How a ``Problem`` is reported unless ``on_problem`` says otherwise."""


def warn(problem: Problem) -> None:
    warnings.warn(str(problem), DemoWarning, stacklevel=2)


def cause_of(error: BaseException) -> str:
    """Return an error's message on one line, less the path that an ``OSError`` repeats."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        return f"{place or 'it'} is wrong ({cause})"
    if isinstance(error, json.JSONDecodeError):
        return f"it is cut off or is not JSON ({error.msg}: character {error.colno})"
    return getattr(error, "strerror", None) or str(error) or "it ends too soon"
