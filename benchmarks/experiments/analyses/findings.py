"""Turns traced episodes into the report's tables."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.core.episode import Episode
from benchmarks.core.scores import score
from benchmarks.core.sections import Section, Table
from benchmarks.experiments.analyses import estimates, measures
from benchmarks.experiments.analyses.estimates import Estimate
from benchmarks.experiments.analyses.tracer import TARGET, Step, steps_in
from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.doom.tasks.catalogue import TASKS
from envwrappers.doom.tasks.layout import generate_scene
from envwrappers.doom.tasks.scene import Scene

DRIFT_PERIODS = 4

# A measure's name in results.json: its heading, and how its numbers are written.
_MEASURES = {
    "in_view": ("target in view", ".0%"),
    "on_target": ("point on target", ".0%"),
    "error": ("error", ".1%"),
    "lost": ("had the target, and lost it", ".0%"),
    "found": ("lacked it, and found it", ".0%"),
    "stopped_short": ("stopped short", ".1%"),
    "stopped_short_and_failed": ("and failed", ".1%"),
    "yaw_reversals_per_second": ("yaw reversals/s", ".2f"),
    "walk_changes_per_second": ("walk changes/s", ".2f"),
}
_Measured = Mapping[str, Mapping[str, Estimate]]


class Condition(NamedTuple):
    """The judged episodes of one column in the table of success."""

    heading: str
    viewpoint: str
    episodes: Sequence[Episode]


def order_section(conditions: Sequence[Condition]) -> Section:
    text = (
        "Success by whether the look-alikes stand in the same left-to-right order from the start "
        "and from the goal camera. Counting from the left finds the target in the first two rows."
    )
    table, data = _split(conditions, measures.order_between_views, measures.ORDERS)
    return Section("order", "Left-to-right order", text, [table], data=data)


def banner_section(conditions: Sequence[Condition]) -> Section:
    text = "Success by whether perspective puts another banner nearer to the target than its own."
    table, data = _split(conditions, measures.banner_between_views, measures.BANNERS)
    return Section("banners", "Misleading landmarks", text, [table], data=data)


def _split(
    conditions: Sequence[Condition], group_of: Callable[[Scene, str], str], groups: Sequence[str]
) -> tuple[Table, dict[str, Any]]:
    scores = {}
    for heading, viewpoint, episodes in conditions:
        members: dict[str, list[Episode]] = {group: [] for group in groups}
        for episode in episodes:
            scene = generate_scene(TASKS[episode.task], episode.seed)
            members[group_of(scene, viewpoint)].append(episode)
        scores[heading] = {group: score(members[group]) for group in groups}
    rows = [
        [group, *(f"{column[group]} of {column[group].judged}" for column in scores.values())]
        for group in groups
    ]
    return Table(["scenes", *scores], rows), _as_data(scores)


def causes_section(conditions: Sequence[Condition]) -> Section:
    failures = [
        {
            "condition": heading,
            "task": episode.task,
            "seed": episode.seed,
            "cause": measures.cause_of(episode.failure, steps_in(episode.notes)),
            "last_object": episode.notes["last_object"],
        }
        for heading, _, episodes in conditions
        for episode in episodes
        if episode.failure
    ]
    counts = Counter((each["cause"], each["condition"]) for each in failures)
    headings = [condition.heading for condition in conditions]
    rows = [
        [cause, *(str(counts[cause, heading]) for heading in headings)]
        for cause, _ in Counter(each["cause"] for each in failures).most_common()
    ]
    rows.append(["episodes played", *(str(len(each.episodes)) for each in conditions)])
    text = "The judge's reasons, refined by what the policy pointed at and how it moved at the end."
    table = Table(["cause", *headings], rows)
    return Section("causes", "Failures by cause", text, [table], data={"failures": failures})


def drift_section(held: Sequence[Condition], hold_steps: int) -> Section:
    """A held agent comes no nearer, so a change in its point is the work of time."""
    bounds = [hold_steps * period // DRIFT_PERIODS for period in range(DRIFT_PERIODS + 1)]
    periods, changes = {}, {}
    for heading, _, episodes in held:
        runs = [steps_in(episode.notes) for episode in episodes]
        for start, stop in itertools.pairwise(bounds):
            periods[f"{heading}, {start}-{stop - 1}"] = _pointing([run[start:stop] for run in runs])
        ends = [
            (measures.follows(run[: bounds[1]]), measures.follows(run[bounds[-2] : hold_steps]))
            for run in runs
        ]
        changes[heading] = {
            "lost": estimates.share([not last for first, last in ends if first]),
            "found": estimates.share([last for first, last in ends if not first]),
        }
    text = (
        f"For {hold_steps} steps the policy may only look about. The error is the median episode's "
        "distance from the point to a visible target's centre, as a share of the frame. The second "
        "table compares each episode's first period with its last."
    )
    tables = [_table("steps", periods), _table("episodes that", changes)]
    data = {"periods": _as_data(periods), "changes": _as_data(changes)}
    return Section("drift", "Drift on long runs", text, tables, data=data)


def _pointing(runs: Sequence[Sequence[Step]]) -> dict[str, Estimate]:
    lengths = [len(run) for run in runs]
    in_view = [sum(step.target_visible for step in run) for run in runs]
    on_target = [sum(step.pointed == TARGET for step in run) for run in runs]
    errors = [[step.point_error for step in run if step.point_error is not None] for run in runs]
    return {
        "in_view": estimates.rate(in_view, lengths),
        "on_target": estimates.rate(on_target, lengths),
        "error": estimates.median([fmean(each) for each in errors if each]),
    }


def motion_section(conditions: Sequence[Condition]) -> Section:
    stops, jitter = {}, {}
    for heading, _, episodes in conditions:
        runs = [steps_in(episode.notes) for episode in episodes]
        stopped = [measures.stops_short(run) for run in runs]
        failed = [stop and not each.success for stop, each in zip(stopped, episodes, strict=True)]
        stops[heading] = {
            "stopped_short": estimates.share(stopped),
            "stopped_short_and_failed": estimates.share(failed),
        }
        seconds = [len(run) / STEPS_PER_SECOND for run in runs]
        jitter[heading] = {
            "yaw_reversals_per_second": estimates.rate([*map(measures.reversals, runs)], seconds),
            "walk_changes_per_second": estimates.rate([*map(measures.walk_changes, runs)], seconds),
        }
    text = (
        "An episode stops short when the agent stands for half a second, pointing at the target "
        "and out of reach by a block or less. A reversal is a turn of a degree or more that the "
        "next step answers the other way. A walk change is any change of the four walking keys."
    )
    tables = [_table("episodes that", stops), _table("jitter", jitter)]
    data = {"stops": _as_data(stops), "jitter": _as_data(jitter)}
    return Section("motion", "Stopping short, and jitter", text, tables, data=data)


def _table(corner: str, measured: _Measured) -> Table:
    names = next(iter(measured.values()))
    rows = [
        [heading, *(row[name].text(_MEASURES[name][1]) for name in names)]
        for heading, row in measured.items()
    ]
    return Table([corner, *(_MEASURES[name][0] for name in names)], rows)


def _as_data(rows: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {key: {name: asdict(each) for name, each in row.items()} for key, row in rows.items()}
