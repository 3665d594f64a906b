"""Finds the demonstrations in a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, Field

from envwrappers.bounded import parse_object, read_text
from envwrappers.demos.demo import FORMAT_VERSION, METADATA_SUFFIX, Demo
from envwrappers.demos.problems import OnProblem, Problem, cause_of, warn
from envwrappers.demos.repairs import version_in_path

MAX_METADATA_BYTES = 1_000_000
MAX_INDEX_BYTES = 16_000_000
MAX_INDEXED_FILES = 200_000


class _KnownMetadata(BaseModel):
    """The entries whose types the readers of ``Demo.metadata`` rely on."""

    engine: str | None = None
    task: str | int | None = None
    resolution: list[int] | None = None
    seed: int | None = None
    steps: int = 0
    success: bool | None = None
    failure: str | None = None
    terminated: bool = False
    complete: bool = False


class _Index(BaseModel):
    relpaths: Annotated[list[str], Field(max_length=MAX_INDEXED_FILES, fail_fast=True)]


def find_demos(folder: str | Path, on_problem: OnProblem = warn) -> list[Demo]:
    """Return every ``.mp4`` and ``.jsonl`` pair in the folder and below it, sorted by name.

    No video is opened. Hidden files and folders are passed over. A file without its partner goes
    to ``on_problem``, and a folder without a pair raises ``ValueError``.
    """
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        cause = "is a file; name the folder that holds it" if root.exists() else "does not exist"
        raise ValueError(f"The folder of demonstrations {root} {cause}.")
    if demos := scan(root, on_problem):
        return demos
    raise ValueError(
        f"{root} holds no demonstration. One is a pair NAME.mp4 and NAME.jsonl. "
        "Download BASALT's, or make some with: crossview record"
    )


def scan(root: Path, on_problem: OnProblem) -> list[Demo]:
    """Like ``find_demos``, for an absolute path that may hold none."""
    files: dict[str, dict[str, Path]] = {".mp4": {}, ".jsonl": {}, ".json": {}}
    for file in _visible_files(root, on_problem):
        if (by_name := files.get(file.suffix.lower())) is not None:
            by_name[file.relative_to(root).with_suffix("").as_posix()] = file
    videos, actions = files[".mp4"], files[".jsonl"]
    for name in sorted(videos.keys() ^ actions.keys()):
        lacking = ".jsonl" if name in videos else ".mp4"
        message = f"{PurePosixPath(name).name}{lacking} is missing, so it is skipped."
        on_problem(Problem(videos.get(name) or actions[name], None, "unpaired", message))

    names = sorted(videos.keys() & actions.keys())
    stems = {videos[name].stem for name in names}
    listed_versions: dict[str, str | None] = {}
    for file in files[".json"].values():
        if not file.name.endswith((METADATA_SUFFIX, "-options.json")):
            listed_versions |= _read_index(file, stems, on_problem)
    return [
        Demo(
            name,
            videos[name],
            actions[name],
            _read_metadata(videos[name].with_suffix(METADATA_SUFFIX), on_problem),
            listed_versions.get(videos[name].stem) or version_in_path(videos[name]),
        )
        for name in names
    ]


def _visible_files(root: Path, on_problem: OnProblem) -> Iterator[Path]:
    def report(error: OSError) -> None:
        message = f"{cause_of(error)}; the folder is skipped."
        on_problem(Problem(Path(error.filename), None, "bad_folder", message))

    visited: set[Path] = set()  # Links are followed, since big data sets are often linked in.
    for parent, folders, names in os.walk(root, onerror=report, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _read_metadata(file: Path, on_problem: OnProblem) -> dict[str, Any]:
    try:
        metadata = parse_object(read_text(file, MAX_METADATA_BYTES))
        if not isinstance(version := metadata.get("format_version"), int):
            raise ValueError("it has no format_version")
        if version <= FORMAT_VERSION:
            metadata |= _KnownMetadata.model_validate(metadata).model_dump(exclude_unset=True)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        message = f"{cause_of(error)}; the task, seed and outcome are unknown."
        on_problem(Problem(file, getattr(error, "lineno", None), "bad_side_file", message))
        return {}
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{file} has format version {version}, and this crossview reads up to "
            f"{FORMAT_VERSION}. Upgrade crossview."
        )
    return metadata


def _read_index(file: Path, stems: set[str], on_problem: OnProblem) -> dict[str, str | None]:
    """Return the recorder's version for each segment, if the file is one of OpenAI's indexes."""
    try:
        if '"relpaths"' not in (text := read_text(file, MAX_INDEX_BYTES)):
            return {}
        listed = map(PurePosixPath, _Index.model_validate(parse_object(text)).relpaths)
    except (OSError, ValueError) as error:
        message = f"{cause_of(error)}; it is not used as an index."
        on_problem(Problem(file, getattr(error, "lineno", None), "bad_side_file", message))
        return {}
    versions = {
        path.name.removesuffix(".mp4").removesuffix(".jsonl"): version_in_path(path)
        for path in listed
    }
    if absent := sorted(versions.keys() - stems):
        message = f"{len(absent)} of its {len(versions)} segments are absent, such as {absent[0]}."
        on_problem(Problem(file, None, "missing_segment", message))
    return versions
