"""``crossview demos``."""

from __future__ import annotations

import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import tyro

from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.demos import Problem, export_minari, find_demos
from envwrappers.demos.folders import is_undecided, scan
from envwrappers.demos.outcomes import NOT_JUDGED
from envwrappers.demos.survey import Survey, survey
from envwrappers.runtime.commands import printable, reporting_errors


def demos(
    folder: tyro.conf.Positional[Path],
    quick: bool = False,
    strict: bool = False,
    minari: str | None = None,
    resolution: tuple[int, int] | None = None,
) -> None:
    """Summarise and check a folder of demonstrations, or export it to Minari.

    Args:
        folder: Our own recordings, BASALT's or OpenAI's contractors'.
        quick: Decode only each video's first frame, so that damage to it goes unnoticed.
        strict: Exit with status 1 if there is any problem, even one that reading works round.
        minari: Export to the Minari data set with this id, such as doom/harvest-log-v0.
        resolution: Width and height to resize the export's frames to.
    """
    if resolution and minari is None:
        raise ValueError("--resolution is for an export, so it needs --minari ID.")
    kinds: Counter[str] = Counter()

    def show(problem: Problem) -> None:
        kinds[problem.kind] += 1
        print(printable(str(problem)), flush=True)

    if minari is not None:
        with reporting_errors(on_interrupt="Interrupted. Run the same command again to resume."):
            saved = export_minari(folder, minari, resolution=resolution, on_problem=show)
        rows = [("Saved", str(saved))]
    else:
        found = find_demos(folder, show)
        totals = survey(found, show, quick)
        if not totals.lengths:
            raise ValueError(f"None of the {len(found)} demonstrations in {folder} can be used.")
        rows = [("Demonstrations", f"{len(totals.lengths):,} usable of {len(found):,}")]
        if undecided := sum(
            map(is_undecided, scan(folder.expanduser().absolute(), lambda _: None))
        ):
            rows.append(("Undecided", f"{undecided:,} more, left out until they are kept"))
        rows += [*_contents(totals), *_origins(totals)]
    for label, text in (*rows, ("Problems", _counted(kinds) or "none")):
        print(printable(f"{label:<16}{text}"))
    if strict and kinds:
        sys.exit(1)


def _contents(totals: Survey) -> Iterator[tuple[str, str]]:
    lengths = totals.lengths.values()
    steps = sum(lengths)
    duration = timedelta(seconds=round(steps / STEPS_PER_SECOND))
    yield "Steps", f"{steps:,} ({duration} of play)"
    yield "Lengths", f"{min(lengths)} to {max(lengths)}, median {statistics.median_low(lengths)}"
    yield "Null steps", f"{totals.null_steps:,} ({totals.null_steps / steps:.1%})"
    yield "GUI steps", f"{totals.gui_steps:,} ({totals.gui_steps / steps:.1%})"
    shares = (f"{name} {count / steps:.1%}" for name, count in (+totals.presses).most_common())
    yield "Actions", ", ".join(shares) or "none"
    yield "Frame sizes", _counted(Counter({f"{w}x{h}": n for (w, h), n in totals.sizes.items()}))


def _origins(totals: Survey) -> Iterator[tuple[str, str]]:
    if versions := Counter(x.recorder_version for x in totals.lengths if x.recorder_version):
        yield "Recorders", _counted(versions)
    if not (ours := [demo.metadata for demo in totals.lengths if demo.metadata]):
        yield "Outcomes", "not recorded"
        return
    for label, key in (("Engines", "engine"), ("Tasks", "task"), ("Agents", "agent")):
        yield label, _counted(Counter(str(each.get(key) or "unnamed") for each in ours))
    if seeds := [each["seed"] for each in ours if isinstance(each.get("seed"), int)]:
        held_out = sum(seed >= FIRST_EVALUATION_SEED for seed in seeds)
        note = f", of which {held_out} are evaluation seeds" if held_out else ""
        yield "Seeds", f"{min(seeds)} to {max(seeds)}{note}"
    yield "Outcomes", _counted(Counter(demo.outcome for demo in totals.lengths))
    unjudged = [x.metadata for x in totals.lengths if x.outcome == NOT_JUDGED]
    if any(returns := [each.get("total_reward", 0) for each in unjudged]):
        yield "Mean return", f"{statistics.fmean(returns):g}, where not judged"


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())
