"""What a benchmark may add to its report, beyond the table of success."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Table:
    """Plain text, in rows that each begin with their own heading."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Figure:
    """A picture in the page, which is also written to ``figures/``.

    Attributes:
        png: its bytes, in the format that ``kind`` names.
    """

    name: str
    png: bytes = field(repr=False)
    caption: str
    kind: Literal["png", "webp"] = "png"


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it.

    Attributes:
        name: the key of ``data`` among the ``findings`` of ``results.json``.
        data: the numbers behind the tables and figures, as JSON data.
    """

    name: str
    title: str
    text: str
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
