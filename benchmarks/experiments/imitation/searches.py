"""The report's sections on S-BC's searches.

They show when it searches and why (the paper's Figure 2), and where an episode's searches land on
a t-SNE map of its latents (Figures 7 and 8).
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

import policies
from benchmarks.core.charts import add_legend, new_chart, png_of
from benchmarks.core.episode import Episode
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.imitation.results import Results
from benchmarks.experiments.imitation.settings import CAVE_TASK, Settings
from benchmarks.experiments.imitation.trials import TRIGGER_COLOURS, Search, searches_of
from benchmarks.judges import CaveClassifier
from benchmarks.judges.cave import THRESHOLD
from envwrappers.demos import Demo

_PAPERS_TRIGGERS = {"divergence", "time"}
_LEGIBLE_SEARCHES = 12
_MAX_TRACED_SEARCHES = 25

_LEAST_DEMOS = 10  # As in Figure 7. Any more that the episode visited are added.
_MAX_POINTS = 1500  # t-SNE takes about ten seconds of a core over these.
_LEAST_POINTS = 3
_PERPLEXITY = 30
_MAX_MAPPED_SEARCHES = 20


def trace_section(results: Results) -> Section | None:
    played = {task: results.played(results.label("sbc"), task) for task in results.settings.tasks}
    if not (shown := most_telling([x for episodes in played.values() for x in episodes])):
        return None
    counts = {
        task: Counter(search.trigger for episode in episodes for search in searches_of(episode))
        for task, episodes in played.items()
    }
    triggers = [x for x in TRIGGER_COLOURS if any(row[x] for row in counts.values())]
    rows = [
        [
            task,
            *(str(row[trigger]) for trigger in triggers),
            f"{sum(x.steps for x in played[task]) / max(1, row.total()):.1f}",
        ]
        for task, row in counts.items()
    ]
    caption = (
        f"{describe(shown)} The line is the distance to the frame being followed, and a dot is "
        "where a search landed. Steps above the threshold count towards a divergence. "
        f"At most {_MAX_TRACED_SEARCHES} searches in a row are drawn. The paper's Figure 2."
    )
    return Section(
        "searches",
        "Searches",
        f"{results.label('sbc')} follows a demonstration until the two diverge, until its time is "
        "up, or to the end. The table counts its searches by trigger, over all its episodes.",
        [Table(["Task", *triggers, "Steps per follow"], rows)],
        [Figure("trace", _draw_trace(shown), caption)],
        counts,
    )


def most_telling(episodes: Sequence[Episode]) -> Episode | None:
    """Choose an episode to draw: one with both kinds of search, won, and not too crowded."""

    def merit(episode: Episode) -> tuple[int, bool, int]:
        searches = searches_of(episode)
        kinds = _PAPERS_TRIGGERS & {search.trigger for search in searches}
        return len(kinds), bool(episode.success), -abs(len(searches) - _LEGIBLE_SEARCHES)

    return max((episode for episode in episodes if episode.notes), key=merit, default=None)


def describe(episode: Episode) -> str:
    is_judged = episode.score is None and episode.success is not None
    outcome = "" if not is_judged else ", won" if episode.success else ", lost"
    return f"{episode.task}, seed {episode.seed}{outcome}; chosen to show the kinds of search."


def stretch_to_draw(triggers: Sequence[str]) -> slice:
    """Choose as many searches in a row as can be told apart, with most of the rarer kind.

    >>> stretch_to_draw(["start", *["time"] * 40, "divergence", *["time"] * 40])
    slice(17, 42, None)
    """
    firsts = range(max(1, len(triggers) - _MAX_TRACED_SEARCHES + 1))
    stretches = (slice(first, first + _MAX_TRACED_SEARCHES) for first in firsts)
    return max(stretches, key=lambda x: min(map(triggers[x].count, _PAPERS_TRIGGERS)))


def _draw_trace(episode: Episode) -> bytes:
    figure, (panel,) = new_chart(3.2)
    distances, searches = episode.notes["distances"], searches_of(episode)
    ends = [*(search.step for search in searches[1:]), len(distances) - 1]
    stretch = stretch_to_draw([search.trigger for search in searches])
    searches, ends = searches[stretch], ends[stretch]
    for search, end in zip(searches, ends, strict=True):
        follow = [search.distance, *distances[search.step + 1 : end + 1]]
        panel.plot(range(search.step, end + 1), follow, color="#222222", lw=1.2, label="distance")
        colour, label = TRIGGER_COLOURS[search.trigger], f"search: {search.trigger}"
        panel.axvline(search.step, color=colour, linewidth=1.2, alpha=0.6, label=label)
        panel.plot(search.step, search.distance, "o", color=colour, markersize=5)
    steps = range(searches[0].step + 1, ends[-1] + 1)
    limits = [episode.notes["thresholds"][step] for step in steps]
    panel.step(steps, limits, "--", where="pre", color="#d9a21b", lw=1.2, label="threshold")
    panel.set(xlabel="Step", ylabel="Mean L1 distance", ylim=(0, None))
    panel.margins(x=0.01)
    add_legend(figure)
    return png_of(figure)


@dataclass(frozen=True)
class LatentMap:
    """Some rows of the index, with an entry for each in every array.

    Attributes:
        places: (rows, 2).
        demos: the number of each row's demonstration.
        in_cave: ``None`` where nothing can tell.
    """

    rows: list[int]
    places: np.ndarray
    demos: np.ndarray
    in_cave: np.ndarray | None


def map_section(results: Results) -> Section | None:
    settings = results.settings
    task = CAVE_TASK if CAVE_TASK in settings.tasks else settings.tasks[0]
    played = results.played(results.label("sbc"), task)
    if not (episode := most_telling([x for x in played if x.seed in settings.seeds_of(0)])):
        return None
    policy, searches = results.learner("sbc", task).load(), searches_of(episode)
    assert isinstance(policy, policies.SBCPolicy)
    if len(policy.latents) < _LEAST_POINTS:
        return None
    drawn = spread_out(searches)
    chart = map_latents(policy, results.demo_sets[task].demos, [*drawn.values()], settings, task)
    text = (
        f"t-SNE, by L1 distance, of {len(chart.rows):,} frames from {chart.demos.max() + 1} "
        f"demonstrations of {task}: all that the drawn searches found, and at least ten where "
        "there are so many."
    )
    if chart.in_cave is not None:
        labeller = "the classifier" if settings.cave_classifier else "the engine"
        text += f" Cave frames are labelled by {labeller}."
    caption = (
        f"{describe(episode)} Its searches are numbered in order, and {len(drawn)} of the "
        f"{len(searches)} are drawn. The paper's Figures 7 and 8."
    )
    return Section(
        "map",
        "The latent space",
        text,
        figures=[Figure("map", _draw_map(chart, drawn), caption)],
        data={
            "task": task,
            "seed": episode.seed,
            "frames": len(chart.rows),
            "cave_frames": None if chart.in_cave is None else int(chart.in_cave.sum()),
            "searches": [search._asdict() for search in searches],
        },
    )


def spread_out(searches: Sequence[Search]) -> dict[int, Search]:
    """Return as many as a map has room for, from the first to the last, by their numbers from 1."""
    places = np.linspace(0, len(searches) - 1, min(len(searches), _MAX_MAPPED_SEARCHES))
    return {round(place) + 1: searches[round(place)] for place in places}


def map_latents(
    policy: policies.SBCPolicy,
    demos: Sequence[Demo],
    searches: Sequence[Search],
    settings: Settings,
    task: str,
) -> LatentMap:
    from sklearn.manifold import TSNE

    origins = [policy.origin(row) for row in range(len(policy.latents))]
    found = {search.row for search in searches}
    visited = {origins[row][0].name for row in found}
    others = [demo.name for demo in demos if demo.name not in visited]
    names = sorted([*visited, *others[: max(0, _LEAST_DEMOS - len(visited))]])
    candidates = [row for row, (demo, _) in enumerate(origins) if demo.name in names]
    rows = sorted({*candidates[:: math.ceil(len(candidates) / _MAX_POINTS)], *found})

    tsne = TSNE(perplexity=min(_PERPLEXITY, len(rows) / 3), metric="manhattan", random_state=0)
    latents = policy.latents[rows].astype(np.float32)
    alike = not np.ptp(latents, axis=0).any()  # t-SNE would divide by their spread.
    places = np.zeros((len(rows), 2)) if alike else tsne.fit_transform(latents)
    in_cave = None
    if task == CAVE_TASK:
        frames = [(origins[row][0].name, origins[row][1]) for row in rows]
        in_cave = _label_caves(frames, demos, settings)
    return LatentMap(
        rows, places, np.array([names.index(origins[x][0].name) for x in rows]), in_cave
    )


def _label_caves(
    frames: Sequence[tuple[str, int]], demos: Sequence[Demo], settings: Settings
) -> np.ndarray | None:
    wanted: dict[str, set[int]] = defaultdict(set)
    for name, frame in frames:
        wanted[name].add(frame)
    file = settings.cave_classifier
    classifier = CaveClassifier.load(file, device=settings.device) if file else None
    labels = {}
    for demo in (demo for demo in demos if demo.name in wanted):
        if classifier:
            for number, image in enumerate(demo.frames()):
                if number in wanted[demo.name]:
                    labels[demo.name, number] = classifier.probabilities([image])[0] > THRESHOLD
        else:
            labels |= {(demo.name, x.index): x.info.get("in_cave") for x in demo.annotations()}
    verdicts = [labels.get(frame) for frame in frames]
    return None if None in verdicts else np.array(verdicts, bool)


def _draw_map(chart: LatentMap, searches: Mapping[int, Search]) -> bytes:
    has_caves = chart.in_cave is not None
    figure, panels = new_chart(4.2 if has_caves else 5.2, columns=3 if has_caves else 2)
    in_cave = np.zeros(len(chart.rows), bool) if chart.in_cave is None else chart.in_cave
    outside, inside = chart.places[~in_cave].T, chart.places[in_cave].T
    *_, by_demo, journey = panels
    if has_caves:
        panels[0].scatter(*outside, 7, "#3b73b9", linewidths=0, label="exploring")
        panels[0].scatter(*inside, 7, "#d62728", linewidths=0, label="in a cave")
        panels[0].set_title("Cave frames")
        panels[0].legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)

    shades = {"cmap": "tab20", "vmin": 0, "vmax": 19, "linewidths": 0}
    colours = (2 * chart.demos + chart.demos // 10 % 2) % 20  # The ten strong shades go first.
    by_demo.scatter(*outside, 7, colours[~in_cave], **shades)
    by_demo.scatter(*inside, 26, colours[in_cave], marker="*", **shades)
    by_demo.set_title("A colour for each demonstration" + ", stars in caves" * has_caves)

    journey.scatter(*outside, 7, "#b9cce6", linewidths=0)
    journey.scatter(*inside, 7, "#f0b4b4", linewidths=0)
    stops = chart.places[[chart.rows.index(search.row) for search in searches.values()]]
    journey.plot(*stops.T, color="#555555", lw=0.7)
    for number, stop in zip(searches, stops, strict=True):
        disc = {"boxstyle": "circle,pad=0.25", "facecolor": "#ffd92e", "linewidth": 0.6}
        journey.text(*stop, str(number), ha="center", va="center_baseline", size=7, bbox=disc)
    journey.set_title("An episode's searches")
    for panel in panels:
        panel.set_axis_off()
        panel.title.set_fontsize("medium")
    return png_of(figure)
