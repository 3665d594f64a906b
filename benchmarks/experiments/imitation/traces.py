"""When S-BC searches, and why (Figure 2)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from benchmarks.core.episode import Episode
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.imitation.charts import add_legend, new_chart, png_of
from benchmarks.experiments.imitation.notes import TRIGGER_COLOURS, searches_of
from benchmarks.experiments.imitation.results import Results

_PAPERS_TRIGGERS = {"divergence", "time"}
_LEGIBLE_SEARCHES = 12
_MAX_DRAWN_SEARCHES = 25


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
        f"At most {_MAX_DRAWN_SEARCHES} searches in a row are drawn. The paper's Figure 2."
    )
    return Section(
        "searches",
        "Searches",
        f"{results.label('sbc')} follows a demonstration until the two diverge, until its time is "
        "up, or to the end. The table counts its searches by trigger, over all its episodes.",
        [Table(["Task", *triggers, "Steps per follow"], rows)],
        [Figure("trace", _draw(shown), caption)],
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
    firsts = range(max(1, len(triggers) - _MAX_DRAWN_SEARCHES + 1))
    stretches = (slice(first, first + _MAX_DRAWN_SEARCHES) for first in firsts)
    return max(stretches, key=lambda x: min(map(triggers[x].count, _PAPERS_TRIGGERS)))


def _draw(episode: Episode) -> bytes:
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
