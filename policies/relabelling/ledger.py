"""What earlier runs did: which of their clips are whole, and which interactions they cut.

By the second, a clip that its user deleted stays deleted.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envwrappers.demos import Demo, Problem
from envwrappers.demos.folders import scan
from envwrappers.demos.problems import OnProblem
from envwrappers.demos.survey import is_whole
from envwrappers.runtime.bounded import parse_object, read_text
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.identity import code_digest
from envwrappers.workers import Workers
from policies.relabelling.clips import settings_record
from policies.relabelling.origin import Origin, origin_of
from policies.relabelling.settings import RelabelSettings
from policies.training.runs import require_same_settings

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


def whole_clips(
    ledger: Ledger, sources: Sequence[Demo], lossless: bool, workers: Workers, on_problem: OnProblem
) -> list[Demo]:
    """Return the clips that can stay. Damaged or unwanted lossy ones move, to be cut again."""
    out, wanted = ledger.out, settings_record(ledger.settings)
    clips = scan(out, on_problem)
    for clip in clips:
        if (origin := origin_of(clip)) is None:
            raise ValueError(
                f"{clip.video} is not a relabelled clip, or its metadata is damaged. "
                "Move it, or choose a new folder."
            )
        require_same_settings(origin.settings, wanted, f"{out} holds clips")
    at_hand = {x for demo in sources for x in names_of(demo)} if clips else set()
    whole, check = [], functools.partial(is_whole, lossless=False)
    for clip, is_sound in workers.run("Checking earlier clips", check, clips, writes=out):
        origin = Origin.of(clip)
        is_too_lossy = lossless and not clip.metadata.get("lossless")
        if is_sound and not (is_too_lossy and origin.fingerprint in at_hand):
            whole.append(clip)
            if not ledger.has(origin.fingerprint, origin.last_step):
                ledger.note(origin.fingerprint, origin.last_step)
        else:
            ledger.forget(origin.fingerprint, origin.last_step)
            fault, hidden = ("lossy", ".replaced") if is_sound else ("damaged", ".damaged")
            message = (
                f"it is {fault}, so it moves to {clip.set_aside(out / hidden)} and is cut again."
            )
            on_problem(Problem(clip.video, None, "bad_clip", message))
    return whole


def names_of(source: Demo) -> tuple[str, str]:
    """Return what a clip may call this recording."""
    return source.fingerprint, source.sampled_fingerprint
