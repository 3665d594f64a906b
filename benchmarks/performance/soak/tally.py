"""The counts that a soak carries from one sitting to the next."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Literal

import pydantic

from envwrappers.runtime.files import write_atomically


class Tally(pydantic.BaseModel):
    """``rules`` names the settings, which a later sitting must share."""

    format_version: Literal[1] = 1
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
        try:
            tally = cls.model_validate_json(file.read_bytes())
        except pydantic.ValidationError as error:
            raise ValueError(f"{file} is damaged. Choose another --out.") from error
        if tally.rules != rules:
            raise ValueError(f"{file.parent} holds a soak of other settings. Choose another --out.")
        return tally

    def write(self, file: Path) -> None:
        write_atomically(file, self.model_dump_json().encode())
