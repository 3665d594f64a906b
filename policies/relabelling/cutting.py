"""A worker's part in relabelling: it tracks spans of a recording, and writes their clips."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from envwrappers.demos import Demo, Problem
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.demos.folders import scan
from envwrappers.demos.step_events import WALL_OBJECTS
from envwrappers.goals import Interaction
from envwrappers.runtime.progress import track
from envwrappers.runtime.workers import Work
from policies.relabelling.clips import Footage, read_footage, write_clip
from policies.relabelling.ledger import Ledger
from policies.relabelling.origin import Origin
from policies.relabelling.settings import RelabelSettings
from policies.relabelling.sightings import Sighting
from policies.relabelling.spans import Span
from policies.relabelling.tracker import Tracker

Outcome = tuple[list[Demo], list[Problem]]

# What SAM 2 cannot follow through this many frames was probably no object.
_LEAST_MASKS = 3


@dataclass(frozen=True)
class Cuts:
    """Some spans of one recording. Their clips' names begin with ``stem``."""

    demo: Demo
    stem: str
    spans: tuple[Span, ...]

    def __str__(self) -> str:
        return f"Tracking in {self.demo.video}"


@dataclass
class Cutting(Work[Cuts, Outcome]):
    out: Path
    settings: RelabelSettings
    lossless: bool
    load_tracker: Callable[[], Tracker]
    _tracker: Tracker | None = None

    def do(self, job: Cuts) -> Outcome:
        demo, settings, clips, problems = job.demo, self.settings, [], list[Problem]()
        for footage in read_footage(demo, job.spans, problems.append) if job.spans else ():
            if len(footage.steps) < settings.min_steps:  # It has lost frames.
                continue
            self._tracker = self._tracker or self.load_tracker()
            step = footage.span.last_step
            label = f"Tracking back from step {step} of {demo.name}"
            masks, due = _track(self._tracker, footage, settings, label, _turns_truly(demo))
            is_doubtful = len(masks) < min(due, _LEAST_MASKS) or not masks
            if not is_doubtful:
                clip = write_clip(self.out, demo, footage, masks, settings, self.lossless, job.stem)
                clips.append(clip)
            elif masks:
                message = f"SAM 2 lost the object of step {step} at once, so its clip is left out."
                problems.append(Problem(demo.video, None, "doubtful", message))
            else:
                message = f"SAM 2 found no object at step {step}."
                problems.append(Problem(demo.video, None, "no_object", message))
            Ledger(self.out, settings).note(demo.fingerprint, step, left_out=is_doubtful)
        return clips, problems

    def redo(self, job: Cuts) -> Outcome:
        remove_dead_drafts(self.out)
        fingerprint, steps = job.demo.fingerprint, {span.last_step for span in job.spans}
        written = {
            origin.last_step: clip
            for clip in scan(self.out, on_problem=lambda _: None)
            if (origin := Origin.of(clip)).fingerprint == fingerprint and origin.last_step in steps
        }
        rest = tuple(span for span in job.spans if span.last_step not in written)
        clips, problems = self.do(replace(job, spans=rest))
        return [*written.values(), *clips], problems


def _turns_truly(demo: Demo) -> bool:
    """Whether the view turned by the recorded degrees. The paper's mapping changes them."""
    options = demo.metadata.get("engine_options")
    return not (isinstance(options, dict) and options.get("mapping") == "paper")


def _track(
    tracker: Tracker, footage: Footage, settings: RelabelSettings, label: str, turns_truly: bool
) -> tuple[dict[int, np.ndarray], int]:
    """Return the masks that can be trusted by their frames' numbers, and how many were due."""
    span, aim = footage.span, footage.span.aim
    if aim is None or aim.step < span.first_step:
        return {}, 0
    prompted, last = aim.step - span.first_step, len(footage.steps) - 1 - settings.lead_steps
    frames = [step.frame for step in footage.steps]
    if aim.boxes:
        found = tracker.find_standing(frames[prompted], aim.point, aim.boxes)
    else:
        is_place = span.event.interaction is Interaction.APPROACH
        afterwards = None if is_place else footage.ending
        may_be_wide = is_place or span.event.object in WALL_OBJECTS
        found = tracker.find(frames[prompted], aim.point, may_be_wide, afterwards)
    if not found.any():
        return {}, 0
    # In a GUI the mouse moves the pointer, and the view holds still.
    camera = np.array([np.multiply(x.action["camera"], not x.gui_open) for x in footage.steps])
    masks, due = {prompted: found}, 1
    backwards = range(prompted, -1, -settings.stride)
    for numbers in (backwards, range(prompted, last + 1, settings.stride)):
        if len(numbers) > 1:
            pairs = itertools.pairwise(numbers)
            turns = (
                [camera[a:b] if a < b else -camera[b:a] for a, b in pairs] if turns_truly else None
            )
            followed = tracker.follow([frames[number] for number in numbers], found, turns)
            trusted = until_lost(found, followed, turns)
            masks |= zip(track(numbers[1:], label), trusted, strict=False)
            due += len(numbers) - 1
    return masks, due


def until_lost(
    first_mask: np.ndarray, later_masks: Iterable[np.ndarray], turns: Sequence[np.ndarray] | None
) -> Iterator[np.ndarray]:
    """Yield masks until SAM 2 loses the object, since what it finds later is often a look-alike.

    An empty mask is true only while the camera's turns show the object to be out of view.
    """
    sighting, has_left = Sighting.of(first_mask), False
    for index, mask in enumerate(later_masks):
        if turns is not None:
            sighting = sighting.after(turns[index].sum(0), len(turns[index]))
        if mask.any() and not has_left:
            sighting = Sighting.of(mask)
        elif mask.any() or sighting.is_in_view(*mask.shape):
            return
        else:
            has_left = True
        yield mask
