"""Writes a run's ``results.json`` and ``report.html``, and prints its table."""

from __future__ import annotations

import base64
import json
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.evaluator import Episode
from benchmarks.scores import ALL_TASKS, Score, score_table
from envwrappers.files import write_atomically

FORMAT_VERSION = 1
_COLUMNS_PER_TABLE = 4  # What fits a terminal of 80 characters.
_PACKAGES = ("crossview", "gymnasium", "vizdoom", "torch", "numpy", "opencv-python-headless")


@dataclass(frozen=True)
class Report:
    """A finished run.

    Attributes:
        caveat: what the scores rest on, and what they do not show.
        conditions: a sentence on each of the table's columns.
        settings: whatever is needed to repeat the run, as JSON data.
    """

    title: str
    caveat: str
    conditions: Mapping[str, str]
    settings: Mapping[str, Any]
    episodes: Sequence[Episode]

    def write(self, folder: Path) -> None:
        """Write both files. Those of an earlier run move into ``earlier/``."""
        scores, system = score_table(self.episodes), _describe_system()
        results = {
            "format_version": FORMAT_VERSION,
            "title": self.title,
            "caveat": self.caveat,
            "conditions": self.conditions,
            "settings": self.settings,
            "system": system,
            "scores": {
                task: {condition: asdict(score) for condition, score in row.items()}
                for task, row in scores.items()
            },
            "episodes": [episode.to_dict() for episode in self.episodes],
        }
        folder.mkdir(parents=True, exist_ok=True)
        _set_aside_earlier_run(folder)
        write_atomically(folder / "results.json", json.dumps(results, indent=1).encode())

        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        templates.filters["percent"] = _percent
        templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
        page = templates.get_template("report.html.j2").render(
            report=self, scores=scores, totals=scores[ALL_TASKS], system=system
        )
        write_atomically(folder / "report.html", page.encode(errors="replace"))

    def print(self) -> None:
        scores, console = score_table(self.episodes), Console()
        conditions = list(scores[ALL_TASKS])
        for start in range(0, len(conditions), _COLUMNS_PER_TABLE):
            console.print(_table(scores, conditions[start : start + _COLUMNS_PER_TABLE]))
        console.print(Text(self.caveat))


def _table(scores: Mapping[str, Mapping[str, Score]], conditions: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("success", no_wrap=True)
    for condition in conditions:
        table.add_column(Text(condition), justify="right", overflow="fold")
    for task, row in scores.items():
        if task == ALL_TASKS:
            table.add_section()
        rates = (_percent(row[condition].rate) for condition in conditions)
        table.add_row(Text(task), *rates, style="bold" if task == ALL_TASKS else None)
    totals = [scores[ALL_TASKS][condition] for condition in conditions]
    table.add_row("95% interval", *map(_interval, totals))
    table.add_row("episodes", *(str(score.judged) for score in totals))
    table.add_row("steps/s", *(f"{score.steps_per_second or 0:.0f}" for score in totals))
    table.add_row("engine crashes", *(str(score.crashes) for score in totals))
    return table


def _set_aside_earlier_run(folder: Path) -> None:
    earlier = [file for file in (folder / "results.json", folder / "report.html") if file.exists()]
    if earlier:
        written = datetime.fromtimestamp(earlier[0].stat().st_mtime)
        shelf = folder / "earlier" / written.strftime("%Y%m%d-%H%M%S.%f")
        shelf.mkdir(parents=True, exist_ok=True)
        for file in earlier:
            file.rename(shelf / file.name)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _interval(score: Score) -> str:
    return (
        "-" if score.interval is None else f"{100 * score.interval[0]:.0f}-{score.interval[1]:.0%}"
    )


def _describe_system() -> dict[str, Any]:
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
        **{name: installed.get(name) for name in _PACKAGES},
    }
