"""Remembers which interactions were cut, so that a clip that its user deleted stays deleted."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from envwrappers.runtime.bounded import parse_object, read_text
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.identity import code_digest
from policies.relabelling.clips import settings_record
from policies.relabelling.settings import RelabelSettings

FORMAT_VERSION = 1
LEDGER_FOLDER = ".cut"
_MAX_NOTE_BYTES = 10_000


@dataclass(frozen=True)
class Ledger:
    """A small file for each interaction, so that workers need no lock.

    An interaction is named by its recording's fingerprint and its last step.
    """

    out: Path
    settings: RelabelSettings

    def note(self, fingerprint: str, step: int, left_out: bool = False) -> None:
        file = self._file(fingerprint, step)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, json.dumps(self._note(left_out)).encode())

    def forget(self, fingerprint: str, step: int) -> None:
        self._file(fingerprint, step).unlink(missing_ok=True)

    def has(self, fingerprint: str, step: int) -> bool:
        try:
            note = parse_object(read_text(file := self._file(fingerprint, step), _MAX_NOTE_BYTES))
        except (OSError, ValueError):
            return False
        if (version := note.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"{file} has format version {version}. Upgrade crossview.")
        return note == self._note(left_out="left_out_by" in note)

    def _note(self, left_out: bool) -> dict[str, object]:
        # Other code may be able to track what this code could not.
        judge = {"left_out_by": code_digest("policies.relabelling")} if left_out else {}
        return {
            "format_version": FORMAT_VERSION,
            "settings": settings_record(self.settings),
            **judge,
        }

    def _file(self, fingerprint: str, step: int) -> Path:
        return self.out / LEDGER_FOLDER / f"{fingerprint}-{step}.json"
