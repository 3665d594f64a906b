"""Checks the clips that an earlier run left in the output folder."""

from __future__ import annotations

import glob
import tempfile
from pathlib import Path

from envwrappers.demos import Demo, Problem
from envwrappers.demos.folders import scan
from envwrappers.demos.problems import OnProblem
from envwrappers.workers import Workers
from policies.relabelling.clips import settings_record
from policies.relabelling.origin import origin_of
from policies.relabelling.settings import RelabelSettings
from policies.runs import require_same_settings


def whole_clips(
    out: Path, settings: RelabelSettings, workers: Workers, on_problem: OnProblem
) -> list[Demo]:
    """Return the clips that read to their ends. The others move out of sight, to be cut again."""
    clips, wanted = scan(out, on_problem), settings_record(settings)
    for clip in clips:
        if (origin := origin_of(clip)) is None:
            raise ValueError(
                f"{clip.video} is not a relabelled clip, or its metadata is damaged. "
                "Move it, or choose a new folder."
            )
        require_same_settings(origin.settings, wanted, f"{out} holds clips")
    whole = []
    for clip, is_whole in workers.run("Checking earlier clips", _is_whole, clips, writes=out):
        if is_whole:
            whole.append(clip)
        else:
            message = f"it is damaged, so it moves to {_set_aside(clip, out)} and is cut again."
            on_problem(Problem(clip.video, None, "bad_clip", message))
    return whole


def _is_whole(clip: Demo) -> bool:
    problems: list[Problem] = []
    steps = sum(1 for _ in clip.steps(problems.append))
    try:
        annotated_frames = sum(1 for _ in clip.annotations())
    except ValueError:
        return False
    return not problems and clip.metadata.get("steps") == steps == annotated_frames - 1


def _set_aside(clip: Demo, out: Path) -> Path:
    (out / ".damaged").mkdir(exist_ok=True)
    shelf = Path(tempfile.mkdtemp(prefix="", dir=out / ".damaged"))
    clip.video.rename(shelf / clip.video.name)  # First, or a kill could leave it without metadata.
    for file in clip.video.parent.glob(f"{glob.escape(clip.video.stem)}.*"):
        file.rename(shelf / file.name)
    return shelf
