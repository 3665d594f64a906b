"""Shows blind pairs, and takes votes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2

from benchmarks.pairs import Pair, find_pairs, unjudged
from benchmarks.ratings import rate
from benchmarks.votes import QUESTIONS, Vote, add_vote, read_votes
from crossview.ui import pictures
from crossview.ui.folders import Folders
from crossview.ui.messages import Ballot
from envwrappers import Goal, Interaction
from envwrappers.demos import Demo, VideoWriter

_VIDEO_SIZE = (640, 360)  # For all, since a video's own size could give its agent away.


class Judging:
    """Holds nothing but what is on the disk, so any number of judges can come and go."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._lock = threading.Lock()
        self._pairs: dict[str, Pair] = {}
        self._votes()  # A file from a later crossview is an error now, not at the first vote.

    def next_for(self, judge: str) -> dict[str, Any]:
        """Return a judge's next pair, with nothing that names its agents."""
        pairs = self._find_pairs()
        waiting = unjudged(pairs.values(), self._votes(), judge)
        offer: dict[str, Any] = {"total": len(pairs), "judged": len(pairs) - len(waiting)}
        if not waiting:
            return offer | {"pair": None}
        demo = waiting[0].demos[0]
        goal = _goal_of(demo)
        facts = {name: demo.metadata.get(name) for name in ("task", "seed")}
        interaction = goal and goal.interaction.name.lower()
        return offer | {"pair": {"name": waiting[0].name, "interaction": interaction, **facts}}

    def vote(self, ballot: Ballot) -> None:
        """Save a vote. Sending it again, as after a lost reply, changes nothing."""
        vote = self._pair(ballot.pair).vote(ballot.judge, ballot.better, ballot.human)
        with self._lock:
            same = (x for x in self._votes() if (x.judge, x.pair) == (vote.judge, vote.pair))
            if (earlier := next(same, None)) is None:
                add_vote(self._folders.votes_file, vote)
            elif (earlier.better, earlier.human) != (vote.better, vote.human):
                raise ValueError(
                    f"{vote.judge} has already judged that pair, and the first answers stand. "
                    "If someone else has this name, type another."
                )

    def ratings(self) -> list[dict[str, Any]]:
        votes = self._votes()
        tables = (rate(votes, question) for question in QUESTIONS)
        return [{"title": table.title, "lines": table.as_text()} for table in tables]

    def video(self, pair: str, judge: str, side: int) -> Path:
        """Return a copy that browsers play, which a lossless recording is not."""
        demo = self._pair(pair).sides_for(judge)[side]
        copy = self._folders.cache / "videos" / f"{demo.fingerprint}.mp4"
        if not copy.exists():
            with VideoWriter(copy) as video:
                for frame in demo.frames():
                    video.add(cv2.resize(frame, _VIDEO_SIZE, interpolation=cv2.INTER_AREA))
        if not copy.exists():
            raise ValueError("This recording's video cannot be decoded.")
        return copy

    def goal_picture(self, pair: str) -> bytes:
        if (goal := _goal_of(self._pair(pair).demos[0])) is None:
            raise ValueError("This pair's task has no goal.")
        return pictures.to_jpeg(pictures.with_mask(goal.view, goal.mask))

    def _votes(self) -> list[Vote]:
        return read_votes(self._folders.votes_file) if self._folders.votes_file.exists() else []

    def _demos(self) -> Iterator[Demo]:
        for root in self._folders.roots:
            for demo in self._folders.demos_in(root):
                if not demo.video.is_relative_to(self._folders.undecided):
                    yield demo

    def _find_pairs(self) -> dict[str, Pair]:
        self._pairs = pairs = {pair.name: pair for pair in find_pairs(self._demos())}
        return pairs

    def _pair(self, name: str) -> Pair:
        if (pair := self._pairs.get(name) or self._find_pairs().get(name)) is None:
            raise ValueError("That pair's recordings are no longer here.")
        return pair


def _goal_of(demo: Demo) -> Goal | None:
    with contextlib.suppress(ValueError):  # The videos can be judged without it.
        first = next(demo.annotations(), None)
        if first and first.goal.interaction is not Interaction.NONE:
            return first.goal
    return None
