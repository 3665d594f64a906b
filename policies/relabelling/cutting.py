"""A worker's part in relabelling: it tracks spans of a recording, and writes their clips."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from envwrappers.demos import Demo, Problem
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.demos.folders import scan
from envwrappers.goals import Interaction
from envwrappers.progress import track
from envwrappers.workers import Work
from policies.relabelling.clips import Footage, read_footage, write_clip
from policies.relabelling.origin import Origin
from policies.relabelling.settings import RelabelSettings
from policies.relabelling.spans import Span
from policies.relabelling.tracker import Tracker

Outcome = tuple[list[Demo], list[Problem]]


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
            self._tracker = self._tracker or self.load_tracker()
            step = footage.span.last_step
            label = f"Tracking back from step {step} of {demo.name}"
            masks = _track_backwards(self._tracker, footage, settings, label, _turns_truly(demo))
            if masks:
                clip = write_clip(self.out, demo, footage, masks, settings, self.lossless, job.stem)
                clips.append(clip)
            else:
                message = f"SAM 2 found no object at step {step}."
                problems.append(Problem(demo.video, None, "no_object", message))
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
