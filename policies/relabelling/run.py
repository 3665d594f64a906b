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
from envwrappers.demos.problems import OnProblem, warn
from envwrappers.demos.step_events import read_step_events
from envwrappers.runtime.outputs import owning
from envwrappers.workers import Workers
from policies.fast.precision import MixedPrecision
from policies.relabelling.contact_sheet import write_contact_sheet
from policies.relabelling.cutting import Cuts, Cutting
from policies.relabelling.ledger import LEDGER_FOLDER, Ledger, names_of, whole_clips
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
    precision: MixedPrecision = "float32",
    lossless: bool = True,
    on_problem: OnProblem = warn,
    workers: int | Workers = 1,
) -> Relabelled:
    """Write a clip for each interaction that is new to ``out``, and a contact sheet.

    A doubtful clip is left out, and one that was deleted is not made again.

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
        ledger = Ledger(out, settings)
        clips = whole_clips(ledger, demos, lossless, started, on_problem)
        earlier = len(clips)
        missing = _missing_spans(demos, ledger, on_problem)
        # A span may give no clip, so a limit can take several rounds.
        while spans := list(itertools.islice(missing, limit and max(limit - len(clips), 0))):
            jobs, reads = _jobs(spans, namesakes), [spans[0][0].video]
            for _, (made, problems) in started.run("Tracking", work, jobs, reads=reads, writes=out):
                clips += made
                for problem in problems:
                    on_problem(problem)
        if not clips and (out / LEDGER_FOLDER).exists():
            raise ValueError(
                f"Every clip of {folder} was left out as doubtful, or has been deleted. To cut "
                f"deleted ones again, remove {out / LEDGER_FOLDER}"
            )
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
    with owning(out):
        remove_dead_drafts(out)
        yield


def _missing_spans(
    demos: Sequence[Demo], ledger: Ledger, on_problem: OnProblem
) -> Iterator[tuple[Demo, Span]]:
    seen: set[str] = set()  # A folder may hold copies.
    for number, demo in enumerate(demos, 1):
        found = find_spans(read_step_events(demo, on_problem), ledger.settings)
        names = names_of(demo)
        is_new = names[0] not in seen
        spans = [x for x in found if is_new and not any(ledger.has(n, x.last_step) for n in names)]
        seen.add(names[0])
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
