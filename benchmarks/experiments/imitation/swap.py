"""Does swapping the folder swap the behaviour, in one scene that allows both harvest tasks?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from benchmarks.core.episode import Episode
from benchmarks.core.scores import score
from benchmarks.core.sections import Section, Table
from benchmarks.experiments.imitation.protocols import SWAP_TASKS
from benchmarks.experiments.imitation.results import Results, swapped_label

_NOTHING = "nothing"


def swap_headlines(results: Results) -> Iterator[str]:
    if results.settings.swaps_folders:
        clauses = (
            f"with the {folder} folder it collects "
            + " and ".join(
                f"{item.lower()} in {score(_played(results, folder, judge))}"
                for judge, item in SWAP_TASKS.items()
            )
            for folder in SWAP_TASKS
        )
        verdict = "swaps" if _swaps(results) else "does not swap"
        yield (
            f"In the same scenes, swapping the folder {verdict} S-BC's behaviour by more than the "
            f"intervals: {'; '.join(clauses)}."
        )


def swap_section(results: Results) -> Section | None:
    if not results.settings.swaps_folders:
        return None
    scores = {
        folder: {judge: score(_played(results, folder, judge)) for judge in SWAP_TASKS}
        for folder in SWAP_TASKS
    }
    firsts = {folder: _first_collected(_played(results, folder, folder)) for folder in SWAP_TASKS}
    items = [*SWAP_TASKS.values(), _NOTHING]
    return Section(
        "swap",
        "Swapping the folder",
        f"A seed gives both harvest tasks the same scene. {results.label('sbc')} plays each with "
        "each folder, and nothing else changes. Neither judge minds the other item, so an agent "
        "has until the time limit to come upon it. The second table counts what it took first, "
        "in the episodes of its own folder's task.",
        [
            Table(
                ["Folder", *(f"Judged as {judge}" for judge in SWAP_TASKS)],
                [[folder, *map(str, row.values())] for folder, row in scores.items()],
            ),
            Table(
                ["Folder", *(f"{item.capitalize()} first" for item in items[:-1]), "Neither"],
                [[folder, *(str(row[item]) for item in items)] for folder, row in firsts.items()],
            ),
        ],
        data={
            "scores": {
                folder: {judge: asdict(each) for judge, each in row.items()}
                for folder, row in scores.items()
            },
            "first_collected": firsts,
            "swaps": _swaps(results),
        },
    )


def _swaps(results: Results) -> bool:
    """Whether each judge prefers its own folder's agent, by more than the intervals."""
    return all(
        score(_played(results, judge, judge)).beats(score(_played(results, folder, judge)))
        for judge in SWAP_TASKS
        for folder in SWAP_TASKS
        if folder != judge
    )


def _played(results: Results, folder: str, judge: str) -> list[Episode]:
    label = results.label("sbc")
    return results.played(label if folder == judge else swapped_label(label, folder), judge)


def _first_collected(episodes: list[Episode]) -> Counter[str]:
    return Counter(next(iter(x.notes["collected"]), _NOTHING) for x in episodes if x.notes)
