"""People's verdicts on pairs of episodes, kept as JSON lines."""

from __future__ import annotations

import os
import posixpath
import re
import unicodedata
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from envwrappers.runtime.files import naming

#: In version 1, ``pair`` names a scene and two agents, and not their recordings.
FORMAT_VERSION = 2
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
_AGENT = re.compile(r"(?P<name>.*?)(?P<options> \w+=.*?)?(?P<weights> @\w+)?", re.DOTALL)
_DEVICE_OPTION = re.compile(r" device=\S+")


def person_key(name: str) -> str:
    """Return what is the same however a person types their name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def agent_key(agent: str) -> str:
    """Return what is the same for every spelling of an agent, ``NAME [OPTION=VALUE] [@HASH]``.

    >>> {agent_key(f"{x} @1a2b3c") for x in ("ckpts/mine/", "/a/ckpts/mine", "mine device=cpu")}
    {'mine @1a2b3c'}
    """
    if agent.endswith(" (person)"):
        return person_key(agent)
    parts = _AGENT.fullmatch(unicodedata.normalize("NFC", agent.strip()))
    assert parts is not None
    name, options, weights = parts.groups("")
    name = posixpath.normpath(name)
    # The hash tells weights apart wherever they lie, and the last name their copies' settings.
    return (
        (posixpath.basename(name) if weights else name) + _DEVICE_OPTION.sub("", options) + weights
    )


class Vote(pydantic.BaseModel, frozen=True):
    """One judge's two answers.

    Attributes:
        pair: names the two recordings by their content, whichever side each was shown on.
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
    """Return the votes in order. A judge counts once for two recordings, so copies can be merged.

    A damaged line is passed over with a warning.
    """
    votes: dict[object, Vote] = {}
    for file in files:
        with file.open(encoding="utf-8", errors="surrogateescape") as lines:
            for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_BYTES), ""), 1):
                if len(line) == MAX_LINE_BYTES or "\0{" in line or "{\0" in line:
                    raise ValueError(f"{file} does not hold votes, as short lines of UTF-8 JSON.")
                text = line.removeprefix("\ufeff").strip()  # Joined files each bring their mark.
                if text and (vote := _parsed(text, f"{file}, line {number}")):
                    # Without its recordings, a vote is a repeat only if all of it is the same.
                    is_anchored = vote.format_version > 1
                    key = (person_key(vote.judge), vote.pair) if is_anchored else vote
                    votes.setdefault(key, vote)
    return list(votes.values())


_READABLE_VERSIONS = (None, 1, "1", 2, "2")  # A line without one is reported as damaged.
_OBJECT = pydantic.TypeAdapter(dict[str, Any])


def _parsed(line: str, place: str) -> Vote | None:
    try:
        entry = _OBJECT.validate_json(line)
        if (version := entry.get("format_version")) in _READABLE_VERSIONS:
            return Vote.model_validate(entry | {"format_version": version})
    except pydantic.ValidationError as error:
        warnings.warn(f"{place} is not counted: {first_problem(error)}", stacklevel=1)
        return None
    raise ValueError(
        f"{place} has format version {version!r:.40}, and this crossview reads up to "
        f"{FORMAT_VERSION}."
    )


def first_problem(error: pydantic.ValidationError) -> str:
    """Return one line on what is wrong, without repeating the input."""
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"][-1:]), first["msg"]])[:200]
