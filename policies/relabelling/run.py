"""Relabels a folder: finds each interaction, and tracks its object back through the recording."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from envwrappers.demos import Demo, find_demos
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.demos.happenings import read_happenings
from envwrappers.demos.problems import OnProblem, warn
from envwrappers.locks import lock_or_refuse
from envwrappers.workers import Workers
from policies.prompting.pretrained import PromptPrecision
from policies.relabelling.contact_sheet import write_contact_sheet
from policies.relabelling.cutting import Cuts, Cutting
from policies.relabelling.earlier import whole_clips
from policies.relabelling.origin import Origin
from policies.relabelling.settings import RelabelSettings
from policies.relabelling.spans import Span, find_spans
from policies.relabelling.tracker import Tracker

# Each job decodes its video from the start, but a long recording should not occupy one worker.
_SPANS_PER_JOB = 16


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
    workers: int | Workers = 1,
) -> Relabelled:
    """Write a clip for each interaction that ``out`` lacks, and a contact sheet.

    Args:
        limit: stop once ``out`` holds this many clips.
        workers: how many processes track, or ``Workers`` that are open.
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
    work = Cutting(
        out, settings, lossless, lambda: Tracker(settings.sam, settings.sam_size, device, precision)
    )
    namesakes = Counter(demo.video.stem for demo in demos)
    with _holding(out), Workers.of(workers) as started:
        clips = whole_clips(out, settings, started, on_problem)
        earlier = len(clips)
        missing = _missing_spans(demos, clips, settings, on_problem)
        # A span may give no clip, so a limit can take several rounds.
        while spans := list(itertools.islice(missing, limit and max(limit - len(clips), 0))):
            jobs, reads = _jobs(spans, namesakes), [spans[0][0].video]
            for _, (made, problems) in started.run("Tracking", work, jobs, reads=reads, writes=out):
                clips += made
                for problem in problems:
                    on_problem(problem)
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


@contextlib.contextmanager
def _holding(out: Path) -> Iterator[None]:
    if out.is_file():
        raise ValueError(f"{out} is a file. Clips go into a folder.")
    out.mkdir(parents=True, exist_ok=True)
    with lock_or_refuse(out / ".relabel.lock", f"Another command is relabelling into {out}."):
        remove_dead_drafts(out)
        yield


def _missing_spans(
    demos: Sequence[Demo], clips: Sequence[Demo], settings: RelabelSettings, on_problem: OnProblem
) -> Iterator[tuple[Demo, Span]]:
    taken = {(origin.fingerprint, origin.last_step) for origin in map(Origin.of, clips)}
    for number, demo in enumerate(demos, 1):
        found = find_spans(read_happenings(demo, on_problem), settings)
        fingerprint = demo.fingerprint
        spans = [span for span in found if (fingerprint, span.last_step) not in taken]
        taken.update((fingerprint, span.last_step) for span in spans)  # A folder may hold copies.
        news = f"interactions {len(found)}, to track {len(spans)}"
        print(f"Recording {number}/{len(demos)}: {news}", file=sys.stderr)
        yield from ((demo, span) for span in spans)


def _jobs(spans: Sequence[tuple[Demo, Span]], namesakes: Counter[str]) -> list[Cuts]:
    jobs = []
    for demo, group in itertools.groupby(spans, key=lambda pair: pair[0]):
        stem = demo.video.stem
        if namesakes[stem] > 1:  # Or the worker that finished first would get the plain name.
            stem += f"-{demo.fingerprint[:8]}"
        while some := tuple(span for _, span in itertools.islice(group, _SPANS_PER_JOB)):
            jobs.append(Cuts(demo, stem, some))
    return jobs
