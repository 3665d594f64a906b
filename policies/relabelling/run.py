"""Relabels a folder: finds each interaction, and tracks its object back through the recording."""

from __future__ import annotations

import contextlib
import functools
import itertools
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
from envwrappers.goals import Interaction
from envwrappers.locks import lock_or_refuse
from envwrappers.progress import track
from policies.prompting.pretrained import PromptPrecision
from policies.relabelling.clips import Footage, read_footage, settings_record, write_clip
from policies.relabelling.contact_sheet import write_contact_sheet
from policies.relabelling.origin import Origin, origin_of
from policies.relabelling.settings import RelabelSettings
from policies.relabelling.spans import find_spans
from policies.relabelling.tracker import Tracker
from policies.runs import require_same_settings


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
                masks = _track_backwards(tracker(), footage, settings, label, _turns_truly(demo))
                if masks:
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


def _turns_truly(demo: Demo) -> bool:
    """Whether the view turned by the recorded degrees. The paper's mapping changes them."""
    options = demo.metadata.get("engine_options")
    return not (isinstance(options, dict) and options.get("mapping") == "paper")


def _track_backwards(
    tracker: Tracker, footage: Footage, settings: RelabelSettings, label: str, turns_truly: bool
) -> dict[int, np.ndarray]:
    """Return masks by their frame's number in the clip, or none if there is no object."""
    numbers = range(len(footage.steps) - 1 - settings.lead_steps, -1, -settings.stride)
    frames = [footage.steps[number].frame for number in numbers]
    is_place = footage.span.deed.interaction is Interaction.APPROACH
    found = tracker.find(
        frames[0], footage.span.aim, is_place, None if is_place else footage.ending
    )
    if not found.any():
        return {}
    # In a GUI the mouse moves the pointer, and the view holds still.
    camera = np.array([np.multiply(x.action["camera"], not x.gui_open) for x in footage.steps])
    turns = [-camera[earlier:later] for later, earlier in itertools.pairwise(numbers)]
    followed = tracker.follow(frames, found, turns if turns_truly else None)
    return {numbers[0]: found, **dict(zip(track(numbers[1:], label), followed, strict=True))}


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
        require_same_settings(origin.settings, wanted, f"{out} holds clips")
    return clips


def _identity(clip: Demo) -> tuple[str, int]:
    origin = Origin.of(clip)
    return origin.fingerprint, origin.last_step
