"""Finds the demonstrations in a folder."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, Field

from envwrappers.demos.checksums import Checksums
from envwrappers.demos.demo import ANNOTATIONS_SUFFIX, FORMAT_VERSION, METADATA_SUFFIX, Demo
from envwrappers.demos.problems import OnProblem, Problem, cause_of, warn
from envwrappers.demos.repairs import version_in_path
from envwrappers.demos.video import VIDEO_SUFFIXES
from envwrappers.runtime.bounded import parse_object, read_text
from envwrappers.runtime.own_code import names_code

MAX_METADATA_BYTES = 1_000_000
MAX_INDEX_BYTES = 16_000_000
MAX_INDEXED_FILES = 200_000

_SUFFIXES = (
    *VIDEO_SUFFIXES,
    ".jsonl",
    METADATA_SUFFIX,
    ANNOTATIONS_SUFFIX,
    "-options.json",
    ".json",
)


class _KnownMetadata(BaseModel):
    """The entries whose types the readers of ``Demo.metadata`` rely on."""

    engine: str | None = None
    task: str | int | None = None
    resolution: list[int] | None = None
    seed: int | None = None
    steps: int = 0
    total_reward: float = 0.0
    success: bool | None = None
    failure: str | None = None
    terminated: bool = False
    complete: bool = False
    checksums: Checksums | None = None


class _Index(BaseModel):
    relpaths: Annotated[list[str], Field(max_length=MAX_INDEXED_FILES, fail_fast=True)]


def find_demos(folder: str | Path, on_problem: OnProblem = warn) -> list[Demo]:
    """Return every pair of a video and a ``.jsonl`` in the folder and below it, sorted by name.

    No video is opened. Hidden files and folders are passed over, and so is play that the page has
    yet to keep. A file without its partner goes to ``on_problem``, and a folder without a pair
    raises ``ValueError``.
    """
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        cause = "is a file; name the folder that holds it" if root.exists() else "does not exist"
        raise ValueError(f"The folder of demonstrations {root} {cause}.")
    found = scan(root, on_problem)
    if demos := [demo for demo in found if not is_undecided(demo)]:
        return demos
    if found:
        raise ValueError(f"{root} holds only undecided recordings. Keep some in: crossview ui")
    raise ValueError(
        f"{root} holds no demonstration. One is a pair NAME.mp4 and NAME.jsonl. "
        "Download BASALT's, or make some with: crossview record"
    )


def is_undecided(demo: Demo) -> bool:
    """Whether it waits for Keep or Discard, in a folder below the one that was asked for."""
    return PurePosixPath(demo.name).parent.name == "undecided" and "menu_task" in demo.metadata


def scan(root: Path, on_problem: OnProblem) -> list[Demo]:
    """Like ``find_demos``, with undecided play, for an absolute path that may hold none."""
    files: defaultdict[str, _ByName] = defaultdict(_ByName)
    for file in _visible_files(root, on_problem):
        if suffix := next((x for x in _SUFFIXES if file.name.lower().endswith(x)), None):
            files[suffix].add(file.relative_to(root).as_posix()[: -len(suffix)], file)
    videos, actions = _ByName(), files[".jsonl"]
    for suffix in VIDEO_SUFFIXES:
        for name, file in files[suffix].exact.items():
            videos.add(name, file)
    pairs = {name: pair for name in sorted(videos.exact) if (pair := actions.find(name, videos))}
    strays = [(x, ".jsonl") for name, x in videos.exact.items() if name not in pairs]
    strays += [(x, ".mp4") for x in set(actions.exact.values()) - set(pairs.values())]
    for file, lacking in sorted(strays):
        message = f"{file.stem}{lacking} is missing, so it is skipped."
        on_problem(Problem(file, None, "unpaired", message))

    stems = {videos.exact[name].stem for name in pairs}
    listed_versions: dict[str, str | None] = {}
    for file in files[".json"].exact.values():
        listed_versions |= _read_index(file, stems, on_problem)
    demos = []
    for name, actions_file in pairs.items():
        video = videos.exact[name]
        sides = (files[x].find(name, videos) for x in (METADATA_SUFFIX, ANNOTATIONS_SUFFIX))
        renamed = (
            x.name for x in sides if x and x != video.with_suffix(f".crossview{x.suffix.lower()}")
        )
        version = listed_versions.get(video.stem) or version_in_path(video)
        demo = Demo(name, video, actions_file, {}, version, tuple(renamed))
        demos.append(replace(demo, metadata=read_metadata(demo.metadata_file, on_problem)))
    return demos


class _ByName:
    """Files of one kind. A copy through FAT or a disc changes the case of some names or of all."""

    def __init__(self) -> None:
        self.exact: dict[str, Path] = {}
        self._in_any_case: defaultdict[tuple[str, str], list[Path]] = defaultdict(list)

    def add(self, name: str, file: Path) -> None:
        if name not in self.exact:
            self.exact[name] = file
            self._in_any_case[self._key(name)].append(file)

    def find(self, name: str, videos: _ByName) -> Path | None:
        """Return the file that goes with the video of this name, and can go with no other."""
        alike = self._in_any_case.get(key := self._key(name), [])
        is_clear = len(alike) == len(videos._in_any_case[key]) == 1
        return alike[0] if is_clear else self.exact.get(name)

    @staticmethod
    def _key(name: str) -> tuple[str, str]:
        folder, _, stem = name.rpartition("/")
        return folder, stem.casefold()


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


def read_metadata(file: Path, on_problem: OnProblem) -> dict[str, Any]:
    """Return the content of a ``.crossview.json``, or nothing if it is absent or damaged."""
    try:
        metadata = parse_object(read_text(file, MAX_METADATA_BYTES))
        if not isinstance(version := metadata.get("format_version"), int):
            raise ValueError("it has no format_version")
        if version <= FORMAT_VERSION:
            metadata |= _KnownMetadata.model_validate(metadata).model_dump(exclude_unset=True)
        if names_code(metadata.get("task")):  # A command would take it for its --task, and run it.
            raise ValueError("its task names a Python file")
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
