"""``crossview ratings``."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path

import tyro
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from crossview.ui import DEFAULT_FOLDER
from crossview.ui.ratings import rate
from crossview.ui.votes import QUESTIONS, VOTES_FILE, person_key, read_votes

_UNLIMITED_COLUMNS = 10_000  # Rich would otherwise cut numbers short to fit the terminal.


def ratings(sources: tyro.conf.Positional[tuple[Path, ...]] = (DEFAULT_FOLDER,)) -> None:
    """Rate the agents from the votes made in crossview ui, per task and on average.

    Args:
        sources: Files of votes, or the folders that hold them. Several are merged.
    """
    files = [source.expanduser() for source in sources or (DEFAULT_FOLDER,)]
    files = [file / VOTES_FILE if file.is_dir() else file for file in files]
    if missing := [file for file in files if not file.is_file()]:
        raise ValueError(f"There is no {missing[0]}. Vote in the Judge tab of: crossview ui")
    with warnings.catch_warnings(record=True, action="always") as problems:
        votes = read_votes(*files)
    for problem in problems or ():
        Console(stderr=True, soft_wrap=True).print(_as_text(f"Warning: {problem.message}"))
    if not votes:
        raise ValueError(f"{', '.join(map(str, files))}: there is no vote to count.")
    console = Console(width=_UNLIMITED_COLUMNS, highlight=False)
    for question in QUESTIONS:
        rated = rate(votes, question)
        heading, *rows = rated.as_text()
        table = Table(box=box.SIMPLE_HEAD)
        for column, name in enumerate(heading):
            table.add_column(_as_text(name), justify="right" if column else "left")
        for row in rows:
            table.add_row(*map(_as_text, row))
        console.print(Text(rated.title, "bold"), table)
    judges = {person_key(vote.judge) for vote in votes}
    print(f"Votes: {len(votes):,}. Judges: {len(judges):,}.")
    console.print(_as_text("Each entry is a skill ± one standard deviation, from 0 ± 1 at first."))


def _as_text(name: str) -> Text:
    """Keep a name's markup and terminal codes from acting, and to what the terminal can show."""
    encoding = sys.stdout.encoding or "utf-8"
    printable = "".join(each if each.isprintable() else "?" for each in name)
    if not encoding.lower().startswith("utf"):
        printable = printable.replace("±", "+/-")
    return Text(printable.encode(encoding, "backslashreplace").decode(encoding))
