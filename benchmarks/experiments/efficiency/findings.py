"""Turns episodes and timings into Figure 4, and into an answer to the paper's claim."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from benchmarks.core.charts import new_chart, png_of
from benchmarks.core.scores import Score
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.efficiency.costs import NetworkCosts, SamCosts, step_seconds
from benchmarks.experiments.efficiency.pipeline import Pipeline
from policies.rocket1.masks import MaskSource

PAPER_SPEED_UP = (3, 6)
SOURCE_NAMES: dict[MaskSource, str] = {"engine": "engine", "sam2": "SAM 2"}

_COLOURS = {1: "#e08a1e", 2: "#3b73b9"}


@dataclass(frozen=True)
class Row:
    """A pipeline, and where its masks come from."""

    pipeline: Pipeline
    masks: MaskSource

    def __str__(self) -> str:
        return f"{self.pipeline}, {SOURCE_NAMES[self.masks]}"


def speed_ups(rates: Mapping[Pipeline, float]) -> dict[Pipeline, float]:
    """Return how many times faster the first ROCKET-2 pipeline is than each of ROCKET-1's."""
    return next(
        (
            {other: rate / slower for other, slower in rates.items() if other.rocket == 1}
            for pipeline, rate in rates.items()
            if pipeline.rocket == 2
        ),
        {},
    )


def verdicts(setting: str, rates: Mapping[Pipeline, float]) -> list[str]:
    """Return a sentence that sets the speed-ups beside the paper's, if there are any."""
    low, high = PAPER_SPEED_UP
    parts = [
        f"{times:.1f} times as fast as {pipeline} "
        f"({'below' if times < low else 'above' if times > high else 'within'} the paper's "
        f"{low} to {high})"
        for pipeline, times in speed_ups(rates).items()
    ]
    rocket2 = next((each for each in rates if each.rocket == 2), None)
    return [f"{setting}: {rocket2} is {' and '.join(parts)}."] if parts else []


def played_section(scores: Mapping[Row, Score], unit: str) -> Section:
    rows = [
        [str(x.pipeline), SOURCE_NAMES[x.masks], str(score.judged), str(score), _speed(score)]
        for x, score in scores.items()
    ]
    table = Table(
        ["Pipeline", "Masks", "Episodes", "Success (95% interval)", f"Steps a {unit}"], rows
    )
    caption = "Filled marks have SAM 2's masks. Hollow ones have the engine's, which cost nothing."
    text = "Each episode is timed from its first frame, so its first mask counts."
    figure = Figure("success-against-speed", _chart(scores, unit), caption)
    data = {str(row): asdict(score) for row, score in scores.items()}
    return Section("played", "Success against speed", text, [table], [figure], data)


def timed_findings(
    pipelines: Sequence[Pipeline],
    networks: Mapping[str, NetworkCosts],
    sams: Mapping[int, SamCosts],
    pointer_seconds: float,
    unit: str,
) -> tuple[Section, list[str]]:
    """Return the rates of long play for each size of network and of SAM 2, and the verdicts."""
    rates = {
        f"{name}, SAM 2 at {size}": {
            each: 1 / step_seconds(each, network, sam, pointer_seconds) for each in pipelines
        }
        for name, network in networks.items()
        for size, sam in sams.items()
    }
    tables = [
        _table([f"Steps a {unit}", *map(str, pipelines)], rates),
        _table(
            [f"{unit}s", "ROCKET-1's step", "ROCKET-2's step", "Its new goal"],
            {name: asdict(costs) for name, costs in networks.items()},
        ),
        _table(
            [f"{unit}s", "A mask", "A track's start", "A tracked step"],
            {f"SAM 2 at {size}": asdict(costs) for size, costs in sams.items()},
        ),
    ]
    text = (
        "Each part was timed by itself, and the rates are their sums over long play, without the "
        f"engine. A search is charged {pointer_seconds:g} seconds for its pointer. The full-size "
        "networks have random weights, and were timed in an episode's first steps."
    )
    data = {
        "networks": {name: asdict(costs) for name, costs in networks.items()},
        "sam": {str(size): asdict(costs) for size, costs in sams.items()},
        "rates": {name: {str(x): rate for x, rate in row.items()} for name, row in rates.items()},
    }
    lines = [line for setting, row in rates.items() for line in verdicts(setting, row)]
    return Section("timed", "The cost of each part", text, tables, data=data), lines


def _table(header: Sequence[str], rows: Mapping[str, Mapping]) -> Table:
    return Table(
        header, [[name, *(f"{x:.3g}" for x in row.values())] for name, row in rows.items()]
    )


def _speed(score: Score) -> str:
    return "-" if score.steps_per_second is None else f"{score.steps_per_second:.3g}"


def _chart(scores: Mapping[Row, Score], unit: str) -> bytes:
    figure, (panel,) = new_chart(4.5)
    for row, score in scores.items():
        if score.rate is None or score.interval is None:
            continue
        colour, at = _COLOURS[row.pipeline.rocket], (score.steps_per_second, 100 * score.rate)
        panel.vlines(at[0], *(100 * end for end in score.interval), color=colour, alpha=0.5)
        fill = colour if row.masks == "sam2" else "white"
        panel.plot(*at, "o", color=colour, markerfacecolor=fill, markersize=9)
        # Upright, since the engine's rows all have about the same speed.
        look = {"rotation": 90, "ha": "center", "color": colour, "fontsize": 8}
        panel.text(at[0], 2, f"{row} ({score.judged})", **look)
    panel.set(xscale="log", xlabel=f"Steps a {unit}", ylabel="Success (%)", ylim=(0, 103))
    return png_of(figure)
