"""The folders that the page was given. It reads no other, and writes only in the first."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from crossview.ui.votes import VOTES_FILE
from envwrappers.demos import Demo
from envwrappers.demos.folders import is_undecided, scan
from envwrappers.runtime.outputs import numbered


class Folders:
    """All its paths are absolute, with their links resolved."""

    def __init__(self, out: Path, more: Sequence[Path] = ()) -> None:
        self.out = out.expanduser().resolve()
        self.roots = list(dict.fromkeys([self.out, *(x.expanduser().resolve() for x in more)]))
        if absent := [folder for folder in self.roots[1:] if not folder.is_dir()]:
            raise ValueError(f"{absent[0]}, of --folders, is not a folder.")
        if self.out.is_file():
            raise ValueError(f"--out is a folder, and {self.out} is a file.")
        self.out.mkdir(parents=True, exist_ok=True)
        self.undecided = self.out / "undecided"
        self.recordings = self.out / "recordings"
        self.discarded = self.out / ".discarded"  # Hidden, so that no search for recordings looks.
        self.levels = self.out / "levels"
        self.agents = self.out / "agents"
        self.episodes = self.out / "episodes"
        self.videos = self.out / "videos"
        self.votes_file = self.out / VOTES_FILE
        self.cache = self.out / ".cache"
        self.lock_file = self.out / ".lock"

    def hold(self, *files: Path) -> bool:
        """Say whether all these are inside, wherever their links lead."""
        return all(any(map(file.resolve().is_relative_to, self.roots)) for file in files)

    def demos_in(self, folder: Path) -> Iterator[Demo]:
        """Yield the recordings in a folder and below, but none that a link brings from outside."""
        for demo in scan(folder, on_problem=lambda problem: None):
            if self.hold(*demo.files):
                yield demo

    def demos_to_judge(self) -> Iterator[Demo]:
        for root in self.roots:
            for demo in self.demos_in(root):
                if not (is_undecided(demo) or demo.video.is_relative_to(self.undecided)):
                    yield demo


def file_name(*words: object) -> str:
    """Join words into a name that is safe in any folder.

    >>> file_name("dmlab", "../contributed/rooms", "", 7)
    'dmlab-_contributed_rooms-7'
    """
    return "-".join(re.sub(r"[^\w-]+", "_", str(word))[-60:] for word in words if word != "")


def free_stem(folder: Path, wanted: str) -> str:
    """Return the name, with a number added if a video in the folder has it."""
    taken = {file.name.partition(".")[0] for file in folder.glob("*.[mM][pP]4")}
    return next(each.name for each in numbered(Path(wanted)) if each.name not in taken)
