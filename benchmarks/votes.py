"""People's verdicts on pairs of episodes, kept as JSON lines."""

from __future__ import annotations

import os
import unicodedata
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from envwrappers.files import naming

FORMAT_VERSION = 1
VOTES_FILE = "votes.jsonl"
MAX_LINE_BYTES = 2**16

Answer = Literal["left", "right", "draw"]
Question = Literal["better", "human"]
#: BASALT's two questions.
QUESTIONS: dict[Question, str] = {
    "better": "Which did the task better?",
    "human": "Which seemed more human?",
}

# macOS spells the accents in a folder's name, and so an agent's, in another way.
_Text = Annotated[
    str, pydantic.AfterValidator(lambda text: unicodedata.normalize("NFC", text.strip()))
]
_Name = Annotated[_Text, pydantic.Field(min_length=1)]


class Vote(pydantic.BaseModel, frozen=True):
    """One judge's two answers.

    Attributes:
        pair: names the two episodes, whichever side each was shown on.
        left: the agent that was shown on the left.
    """

    format_version: int = FORMAT_VERSION
    judge: _Name
    pair: _Name
    engine: _Name
    task: _Text
    seed: int
    left: _Name
    right: _Name
    better: Answer
    human: Answer

    @pydantic.model_validator(mode="after")
    def _has_two_agents(self) -> Vote:
        if self.left == self.right:
            raise ValueError("an agent cannot be compared with itself")
        return self


def add_vote(file: Path, vote: Vote) -> None:
    """Append a vote. It is on the disk when this returns, and absent if this raises."""
    with naming(file), file.open("ab+") as lines:
        length = lines.tell()
        lines.seek(max(length - 1, 0))
        ends_torn_line = b"" if lines.read(1) in (b"", b"\n") else b"\n"
        rest = ends_torn_line + vote.model_dump_json().encode() + b"\n"
        try:
            while rest:  # Unbuffered, or closing the file would write again what has been undone.
                rest = rest[os.write(lines.fileno(), rest) :]
            os.fsync(lines.fileno())
        except OSError:
            os.ftruncate(lines.fileno(), length)
            raise


def read_votes(*files: Path) -> list[Vote]:
    """Return the votes in order. A judge counts once for a pair, so copies can be merged.

    A damaged line is passed over with a warning.
    """
    votes: dict[tuple[str, str], Vote] = {}
    for file in files:
        with file.open(encoding="utf-8", errors="surrogateescape") as lines:
            for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_BYTES), ""), 1):
                if len(line) == MAX_LINE_BYTES or "\0{" in line or "{\0" in line:
                    raise ValueError(f"{file} does not hold votes, as short lines of UTF-8 JSON.")
                text = line.removeprefix("\ufeff").strip()  # Joined files each bring their mark.
                if text and (vote := _parsed(text, f"{file}, line {number}")):
                    votes.setdefault((vote.judge, vote.pair), vote)
    return list(votes.values())


_OBJECT = pydantic.TypeAdapter(dict[str, Any])


def _parsed(line: str, place: str) -> Vote | None:
    try:
        entry = _OBJECT.validate_json(line)
        if (version := entry.get("format_version")) in (None, FORMAT_VERSION, str(FORMAT_VERSION)):
            return Vote.model_validate(entry | {"format_version": version})
    except pydantic.ValidationError as error:
        warnings.warn(f"{place} is not counted: {first_problem(error)}", stacklevel=1)
        return None
    raise ValueError(
        f"{place} has format version {version!r:.40}, and this crossview reads {FORMAT_VERSION}."
    )


def first_problem(error: pydantic.ValidationError) -> str:
    """Return one line on what is wrong, without repeating the input."""
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"][-1:]), first["msg"]])[:200]
