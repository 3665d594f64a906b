"""Tables of success by row and by interaction, and of failures by cause."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict

from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Trial
from benchmarks.core.scores import Score, score
from benchmarks.core.sections import Section, Table


def success_section(episodes: Sequence[Episode], title: str = "Success in each row") -> Section:
    text = "Success, with its 95% Wilson interval. Where nothing judges, the mean return."
    return _section("worlds", title, text, _scores(episodes, lambda x: x.task))


def return_section(episodes: Sequence[Episode]) -> Section:
    text = "The scenario's own reward in an episode: the mean, and Student's 95% interval."
    scores = _scores(episodes, lambda episode: episode.task)
    return _section("returns", "Return", text, scores, lambda each: each.return_text)


def interaction_section(episodes: Sequence[Episode]) -> Section:
    def row_of(episode: Episode) -> str:
        return f"{episode.task}: {episode.tags['interaction']}"

    tagged = [episode for episode in episodes if "interaction" in episode.tags]
    tasks = list(dict.fromkeys(episode.task for episode in tagged))
    tagged.sort(key=lambda episode: (tasks.index(episode.task), episode.tags["interaction"]))
    text = "The same episodes, by the interaction that was judged."
    title = "Success by interaction"
    return _section("interactions", title, text, _scores(tagged, row_of))


def failure_section(episodes: Sequence[Episode], players: Sequence[str]) -> Section:
    """Count the causes in these columns. Those of the controls would drown them."""
    scores = _scores([x for x in episodes if x.condition in players], lambda x: x.task)
    data = {task: {name: x.failures for name, x in row.items()} for task, row in scores.items()}
    rows = [
        [task, name, ", ".join(f"{n} {cause.replace('_', ' ')}" for cause, n in causes.items())]
        for task, row in data.items()
        for name, causes in row.items()
        if causes
    ]
    tables = [Table(["World", "Player", "Failures"], rows)] if rows else []
    text = "Why the policies' episodes were lost, in the judge's words."
    return Section("failures", "Failures by cause", text, tables, data=data)


def left_out(trials: Sequence[Trial], episodes: Sequence[Episode]) -> list[str]:
    """Name each row whose first column lacks episodes, since some seeds had no fitting target."""
    first = trials[0].condition
    wanted = Counter(x.task for x in trials if x.condition == first for _ in x.seeds)
    missing = wanted - Counter(x.task for x in episodes if x.condition == first)
    return [
        f"In {task}, {count} of {wanted[task]} seeds have no fitting target, and are left out."
        for task, count in missing.items()
    ]


def _scores(
    episodes: Sequence[Episode], row_of: Callable[[Episode], str]
) -> dict[str, dict[str, Score]]:
    cells: dict[str, dict[str, list[Episode]]] = {}
    for episode in episodes:
        cells.setdefault(row_of(episode), {}).setdefault(episode.condition, []).append(episode)
    return {name: {x: score(played) for x, played in row.items()} for name, row in cells.items()}


def _section(
    name: str,
    title: str,
    text: str,
    scores: dict[str, dict[str, Score]],
    describe: Callable[[Score], str] = str,
) -> Section:
    columns = list(dict.fromkeys(column for row in scores.values() for column in row))

    def cell(each: Score | None) -> str:
        if each is None:
            return "-"
        value, bracket, interval = describe(each).partition(" (")
        return f"{value} of {each.counted}" + (bracket and f"\n({interval}")

    rows = [[heading, *(cell(row.get(x)) for x in columns)] for heading, row in scores.items()]
    data = {key: {x: asdict(each) for x, each in row.items()} for key, row in scores.items()}
    tables = [Table(["World", *columns], rows)] if rows else []
    return Section(name, title, text, tables, data=data)
