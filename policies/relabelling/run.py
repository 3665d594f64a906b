"""Relabels a folder: finds each interaction, and tracks its object back through the recording."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from envwrappers.demos import Demo, Problem, find_demos
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.demos.folders import scan
from envwrappers.demos.happenings import read_happenings
from envwrappers.demos.problems import OnProblem, warn
from envwrappers.locks import lock_or_refuse
from envwrappers.progress import track
from policies.prompting.pretrained import PromptPrecision
from policies.relabelling.clips import Footage, read_footage, settings_record, write_clip
from policies.relabelling.contact_sheet import write_contact_sheet
from policies.relabelling.origin import Origin, origin_of
from policies.relabelling.settings import RelabelSettings
from policies.relabelling.spans import find_spans
from policies.relabelling.tracker import Tracker


@dataclass(frozen=True)
class Relabelled:
    """Every clip in the output folder, ``new`` of which this call made."""

    clips: list[Demo]
    new: int
    contact_sheet: Path


def relabel(
    folder: str | Path,
    out: str | Path,
    settings: RelabelSettings = RelabelSettings(),  # noqa: B008
    *,
    limit: int | None = None,
    device: str = "cpu",
    precision: PromptPrecision = "float32",
    lossless: bool = True,
    on_problem: OnProblem = warn,
) -> Relabelled:
    """Write a clip for each interaction that ``out`` lacks, and a contact sheet.

    Args:
        limit: stop once ``out`` holds this many clips.
    """
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}.")
    on_problem = functools.cache(on_problem)  # A recording is read twice, and reported once.
    demos = find_demos(folder, on_problem)
    folder, out = (Path(each).expanduser().resolve() for each in (folder, out))
    if out.is_relative_to(folder):
        raise ValueError(
            f"The clips would be taken for recordings inside {folder}. Choose a folder outside it."
        )
    # A finished folder, or one without events, need not wait for the model.
    tracker = functools.cache(lambda: Tracker(settings.sam, settings.sam_size, device, precision))
    with _holding(out):
        clips = _earlier_clips(out, settings)
        earlier = len(clips)
        done = {_identity(clip) for clip in clips}
        for number, demo in enumerate(demos, 1):
            if len(clips) >= (limit or np.inf):
                break
            found = find_spans(read_happenings(demo, on_problem), settings)
            fingerprint = demo.fingerprint
            spans = [span for span in found if (fingerprint, span.last_step) not in done]
            news = f"interactions {len(found)}, to track {len(spans)}"
            print(f"Recording {number}/{len(demos)}: {news}", file=sys.stderr)
            for footage in read_footage(demo, spans, on_problem) if spans else ():
                label = f"Tracking back from step {footage.span.last_step}"
                if masks := _track_backwards(tracker(), footage, settings, label):
                    clips.append(write_clip(out, demo, footage, masks, settings, lossless))
                    done.add(_identity(clips[-1]))
                else:
                    message = f"SAM 2 found no object at step {footage.span.last_step}."
                    on_problem(Problem(demo.video, None, "no_object", message))
                if len(clips) == limit:
                    break
        if not clips:
            raise ValueError(
                f"No clip could be cut from the {len(demos)} recordings in {folder}. One needs an "
                f"event or a walk of {settings.approach_blocks:g} blocks. Contractors' files and "
                "ours tell those; BASALT's have no stats or positions."
            )
        clips.sort(key=lambda clip: clip.name)
        sheet = out / "contact-sheet.jpg"
        write_contact_sheet(sheet, clips, on_problem)
    return Relabelled(clips, len(clips) - earlier, sheet)


def _track_backwards(
    tracker: Tracker, footage: Footage, settings: RelabelSettings, label: str
) -> dict[int, np.ndarray]:
    """Return masks by their frame's number in the clip, or none if there is no object."""
    numbers = range(len(footage.steps) - 1 - settings.lead_steps, -1, -settings.stride)
    frames = [footage.steps[number].frame for number in numbers]
    found = tracker.find(frames[0], footage.span.aim)
    if not found.any():
        return {}
    followed = zip(track(numbers[1:], label), tracker.follow(frames, found), strict=True)
    return {numbers[0]: found, **dict(followed)}


@contextlib.contextmanager
def _holding(out: Path) -> Iterator[None]:
    if out.is_file():
        raise ValueError(f"{out} is a file. Clips go into a folder.")
    out.mkdir(parents=True, exist_ok=True)
    with lock_or_refuse(out / ".relabel.lock", f"Another command is relabelling into {out}."):
        remove_dead_drafts(out)
        yield


def _earlier_clips(out: Path, settings: RelabelSettings) -> list[Demo]:
    clips, wanted = scan(out, on_problem=lambda _: None), settings_record(settings)
    for clip in clips:
        if (origin := origin_of(clip)) is None:
            raise ValueError(
                f"{clip.video} is not a relabelled clip. Move it, or choose a new folder."
            )
        used = origin.settings
        if changed := [name for name in wanted if used.get(name) != wanted[name]]:
            raise ValueError(
                f"{out} holds clips with other settings: "
                + "; ".join(f"{name} was {used.get(name)}, not {wanted[name]}" for name in changed)
                + ". Repeat them to resume, or choose a new folder."
            )
    return clips


def _identity(clip: Demo) -> tuple[str, int]:
    origin = Origin.of(clip)
    return origin.fingerprint, origin.last_step
