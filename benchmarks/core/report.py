"""Writes a run's ``results.json`` and ``report.html``, and prints its table."""

from __future__ import annotations

import base64
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.core.episode import Episode
from benchmarks.core.results import describe_system, write_json
from benchmarks.core.scores import ALL_TASKS, Score, percent, score_table
from benchmarks.core.sections import Section
from benchmarks.core.sections import Table as PlainTable
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.runtime.addresses import without_tokens
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.outputs import owning, set_aside

_COLUMNS_PER_TABLE = 5  # What fits a terminal of 80 characters.


@dataclass(frozen=True)
class Report:
    """A finished run.

    Attributes:
        caveat: what the scores rest on, and what they do not show.
        conditions: a sentence on each of the table's columns.
        settings: whatever is needed to repeat the run, as JSON data.
        episodes: those of the table of success.
        headlines: the findings, a sentence each.
        task_notes: a few words to show beside a task's name.
        sections: these follow the table of success.
        other_episodes: those that were played for a section alone.
        about_clips: what the clips show.
        files: more to write beside the report, by name.
    """

    title: str
    caveat: str
    conditions: Mapping[str, str]
    settings: Mapping[str, Any]
    episodes: Sequence[Episode]
    headlines: Sequence[str] = ()
    task_notes: Mapping[str, str] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    other_episodes: Sequence[Episode] = ()
    about_clips: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def all_episodes(self) -> list[Episode]:
        return [*self.episodes, *self.other_episodes]

    @property
    def cautions(self) -> list[str]:
        """The caveat, and what else the episodes show that a reader must know."""
        lines = [self.caveat]
        unjudged = [x.task for x in self.episodes if x.success is None and not x.is_lost]
        if unjudged:
            lines.append(
                f"Nothing judges {', '.join(dict.fromkeys(unjudged))}: the mean return stands in "
                "place of success, and those episodes count in no success rate."
            )
        if any(episode.seed < FIRST_EVALUATION_SEED for episode in self.all_episodes):
            lines.append(
                f"Seeds below {FIRST_EVALUATION_SEED:,} were played. Those are training seeds, so "
                "an agent may have learned from these very scenes."
            )
        return list(filter(None, lines))

    def publish(self, folder: Path) -> None:
        """Print the tables, write the files, and say where they are."""
        self.print()
        self.write(folder)
        more = f", with {', '.join(self.files)}" if self.files else ""
        print(f"Wrote {folder / 'report.html'} and {folder / 'results.json'}{more}")

    def exit_if_episodes_were_lost(self) -> None:
        if lost := [episode for episode in self.all_episodes if episode.is_lost]:
            sys.exit(f"{len(lost)} episodes were lost to crashes. The last: {lost[-1].crashes[-1]}")

    def write(self, folder: Path) -> None:
        """Write both files, and any figures. The files of an earlier run move into ``earlier/``."""
        scores, system = score_table(self.episodes), describe_system()
        results = {
            "title": self.title,
            "caveat": " ".join(self.cautions),
            "conditions": self.conditions,
            "settings": self.settings,
            "system": system,
            "scores": {
                task: {condition: asdict(score) for condition, score in row.items()}
                for task, row in scores.items()
            },
            "headlines": self.headlines,
            "task_notes": self.task_notes,
            "findings": {section.name: section.data for section in self.sections},
            "episodes": [episode.to_dict() for episode in self.all_episodes],
        }
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        templates.filters["percent"] = percent
        templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
        page = templates.get_template("report.html.j2").render(
            report=self, scores=scores, totals=scores[ALL_TASKS], system=system
        )
        figures = [figure for section in self.sections for figure in section.figures]
        with owning(folder, wait=True):
            outdated = ["results.json", "report.html", *(["figures"] if figures else [])]
            set_aside(folder, [*outdated, *self.files])
            for name, content in self.files.items():
                write_atomically(folder / name, content)
            for figure in figures:
                (folder / "figures").mkdir(exist_ok=True)
                write_atomically(folder / "figures" / f"{figure.name}.{figure.kind}", figure.png)
            write_atomically(folder / "report.html", without_tokens(page).encode(errors="replace"))
            # Last, so that it shows the rest to be there.
            write_json(folder / "results.json", results)

    def print(self) -> None:
        scores, console = score_table(self.episodes), Console()
        conditions = list(scores[ALL_TASKS])
        for start in range(0, len(conditions), _COLUMNS_PER_TABLE):
            console.print(_table(scores, conditions[start : start + _COLUMNS_PER_TABLE]))
        for task, note in self.task_notes.items():
            console.print(Text(f"{task}: {note}\n"))
        for section in self.sections:
            if section.tables:
                console.print(Text(section.title, style="bold"))
                for table in section.tables:
                    console.print(*map(_plain_table, _narrowed(table, console.width)))
        for line in (*self.headlines, *self.cautions):
            console.print(Text(without_tokens(line)))


def print_table(table: PlainTable) -> None:
    Console().print(_plain_table(table))


def _narrowed(table: PlainTable, width: int) -> Iterator[PlainTable]:
    """Split a table by its columns, each part with the rows' headings, so that words stay whole.

    A cell that has its own line breaks keeps its lines whole.
    """
    lines = [table.header, *table.rows]
    cells = [cell for line in lines for cell in line[1:]]
    pieces = [piece for cell in cells for piece in cell.split("\n" if "\n" in cell else " ")]
    left = width - max(len(line[0]) for line in lines) - 2
    room = max(1, left // (max(map(len, pieces), default=0) + 2))
    for start in range(1, max(len(table.header), 2), room):
        header, *rows = ([line[0], *line[start : start + room]] for line in lines)
        yield PlainTable(header, rows)


def _plain_table(source: PlainTable) -> Table:
    table = _empty_table(source.header)
    for row in source.rows:
        table.add_row(*map(Text, row))
    return table


def _empty_table(header: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(Text(header[0]), no_wrap=True)
    for heading in header[1:]:
        table.add_column(Text(heading), justify="right", overflow="fold")
    return table


def _table(scores: Mapping[str, Mapping[str, Score]], conditions: Sequence[str]) -> Table:
    table = _empty_table(["success", *conditions])
    for task, row in scores.items():
        if task == ALL_TASKS:
            table.add_section()
        rates = (row[condition].headline for condition in conditions)
        table.add_row(Text(task), *rates, style="bold" if task == ALL_TASKS else None)
    totals = [scores[ALL_TASKS][condition] for condition in conditions]
    table.add_row("95% interval", *(score.interval_text for score in totals))
    table.add_row("episodes", *(str(score.counted) for score in totals))
    table.add_row("steps/s", *(f"{score.steps_per_second or 0:.0f}" for score in totals))
    table.add_row("engine crashes", *(str(score.crashes) for score in totals))
    return table
