"""Writes a span as a recording of its own, whose frames have the object's ``target_mask``."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from envwrappers.demos import Demo, Step
from envwrappers.demos.episode_writer import EpisodeWriter
from envwrappers.demos.playback import Playback
from envwrappers.demos.problems import OnProblem
from policies.relabelling.origin import ORIGIN_KEY, Origin
from policies.relabelling.settings import RelabelSettings
from policies.relabelling.spans import Span

_INHERITED_METADATA = ("engine", "task", "seed", "engine_options", "level_sha256", "agent")


@dataclass(frozen=True)
class Footage:
    """A span's steps, and the frame that shows how it ended."""

    span: Span
    steps: list[Step]
    ending: np.ndarray


def read_footage(demo: Demo, spans: Sequence[Span], on_problem: OnProblem) -> Iterator[Footage]:
    """Yield the footage of each span in one pass over the video, for as long as it lasts.

    A span that has lost a step begins after it.
    """
    waiting, steps = deque(spans), list[Step]()
    for step, following in Playback(demo).transitions(on_problem):
        while waiting and step.index > waiting[0].last_step:
            waiting.popleft()
        if not waiting:
            return
        if step.after_pause or step.index <= waiting[0].first_step:
            steps = []
        steps.append(step)
        if step.index == waiting[0].last_step:
            span = replace(waiting.popleft(), first_step=steps[0].index)
            yield Footage(span, steps, step.frame if following is None else following)
            if not waiting:
                return


def write_clip(
    folder: Path,
    source: Demo,
    footage: Footage,
    masks: Mapping[int, np.ndarray],
    settings: RelabelSettings,
    lossless: bool,
    stem: str | None = None,
) -> Demo:
    """Save a clip. Its goal is the frame of the first of the masks, where SAM 2 was prompted.

    Args:
        masks: by the frame's number within the clip.
        stem: begins its name, in place of the source's.
    """
    span, frames = footage.span, [*(step.frame for step in footage.steps), footage.ending]
    metadata = {
        **{key: source.metadata[key] for key in _INHERITED_METADATA if key in source.metadata},
        "resolution": footage.ending.shape[1::-1],
        ORIGIN_KEY: Origin(
            source=source.name,
            fingerprint=source.fingerprint,
            first_step=span.first_step,
            last_step=span.last_step,
            interaction=span.event.interaction.name,
            object=span.event.object,
            settings=settings_record(settings),
        ).model_dump(),
    }
    prompted = next(iter(masks))
    goal = {
        "goal_view": frames[prompted],
        "goal_mask": masks[prompted],
        "interaction": np.int64(span.event.interaction),
    }
    name = f"{stem or source.video.stem}-step{span.last_step:06d}"
    writer = EpisodeWriter(folder, metadata, lossless, name)
    try:
        for index, frame in enumerate(frames):
            if index:
                writer.add_action(footage.steps[index - 1].action)
            info = {"target_mask": masks[index]} if index in masks else {}
            writer.add_frame({"pov": frame, **goal}, 0.0, info)
        return writer.finish(terminated=True, truncated=False, complete=True)
    finally:
        writer.discard()


def settings_record(settings: RelabelSettings) -> dict[str, object]:
    """Return the settings as JSON holds them, which is with null for infinity."""
    return {name: None if x == float("inf") else x for name, x in asdict(settings).items()}
