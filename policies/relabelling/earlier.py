"""Checks the clips that an earlier run left in the output folder."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from envwrappers.demos import Demo, Problem
from envwrappers.demos.folders import scan
from envwrappers.demos.problems import OnProblem
from envwrappers.demos.survey import is_whole
from envwrappers.workers import Workers
from policies.relabelling.clips import settings_record
from policies.relabelling.ledger import Ledger
from policies.relabelling.origin import Origin, origin_of
from policies.training.runs import require_same_settings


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
