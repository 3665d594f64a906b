"""Rows as CSV that a spreadsheet opens safely."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.core.results import FORMAT_VERSION
from envwrappers.runtime.addresses import without_tokens


def csv_of(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Return UTF-8 with a header. Text that would run as a formula gets an apostrophe before it.

    >>> csv_of([{"policy": "=1+1", "return": -2.5, "success": None}]).decode("utf-8-sig").split()
    ['policy,return,success,format_version', "'=1+1,-2.5,,1"]
    """
    text = io.StringIO()
    columns = dict.fromkeys(name for row in rows for name in row)
    writer = csv.DictWriter(text, [*columns, "format_version"])
    writer.writeheader()
    for row in rows:
        writer.writerow({x: _cell(y) for x, y in row.items()} | {"format_version": FORMAT_VERSION})
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel reads UTF-8 only with the mark.


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + without_tokens(value)
