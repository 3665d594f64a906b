"""The counts that a soak carries from one sitting to the next."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

import pydantic

from benchmarks.core.results import read_json, write_json


class Tally(pydantic.BaseModel):
    """``rules`` names the settings, which a later sitting must share."""

    rules: str
    sittings: int = 0
    seconds: float = 0.0
    longest_wait_s: float = 0.0
    faults: Counter[str] = Counter()
    workers_replaced: int = 0

    @classmethod
    def read(cls, file: Path, rules: str) -> Tally:
        if not file.exists():
            return cls(rules=rules)
        tally = read_json(file, cls, "Choose another --out.")
        if tally.rules != rules:
            raise ValueError(f"{file.parent} holds a soak of other settings. Choose another --out.")
        return tally

    def write(self, file: Path) -> None:
        write_json(file, self.model_dump())
