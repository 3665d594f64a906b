"""Shows blind pairs, and takes votes."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crossview.ui import pictures
from crossview.ui.aims import aim_of
from crossview.ui.folders import Folders
from crossview.ui.messages import Ballot
from crossview.ui.pairs import Pair, find_pairs, unjudged
from crossview.ui.playback import playable_copy
from crossview.ui.ratings import rate
from crossview.ui.votes import QUESTIONS, Vote, add_vote, person_key, read_votes
from envwrappers import Goal, Interaction
from envwrappers.demos import Demo


class Judging:
    """Holds nothing but what is on the disk, so any number of judges can come and go."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._lock = threading.Lock()
        self._pairs: dict[str, Pair] = {}
        self._damaged: set[tuple[Path, str]] = set()
        self._votes()  # A file from a later crossview is an error now, not at the first vote.

    def next_for(self, judge: str, skipped: Sequence[str] = ()) -> dict[str, Any]:
        """Return a judge's next pair, with nothing that names its agents.

        Args:
            skipped: the pairs that this judge has put off. They come last, in this order.
        """
        turn = {name: number for number, name in enumerate(skipped)}
        while True:
            pairs = self._find_pairs()
            waiting = unjudged(pairs.values(), self._votes(), judge)
            pair = min(waiting, key=lambda pair: turn.get(pair.name, -1), default=None)
            if pair is None or all(map(self._plays, pair.demos)):
                break
        return {
            "total": len(pairs),
            "judged": len(pairs) - len(waiting),
            "damaged": len(self._damaged),
            "pair": pair and _described(pair, judge),
        }

    def vote(self, ballot: Ballot) -> None:
        """Save a vote. Sending it again, as after a lost reply, changes nothing."""
        vote = self._pair(ballot.pair).vote(ballot.judge, ballot.better, ballot.human)
        with self._lock:
            own = (x for x in self._votes() if person_key(x.judge) == person_key(vote.judge))
            same = (x for x in own if x.pair == vote.pair)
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
        return playable_copy(self._pair(pair).sides_for(judge)[side], self._folders.cache)

    def goal_picture(self, pair: str) -> bytes:
        if (goal := _goal_of(self._pair(pair).demos[0])) is None:
            raise ValueError("This pair's task has no goal.")
        return pictures.to_jpeg(pictures.with_mask(goal.view, goal.mask))

    def _votes(self) -> list[Vote]:
        return read_votes(self._folders.votes_file) if self._folders.votes_file.exists() else []

    def _plays(self, demo: Demo) -> bool:
        try:
            playable_copy(demo, self._folders.cache)
        except ValueError as error:
            logging.getLogger(__name__).warning("%s is not judged. %s", demo.video, error)
            self._damaged.add((demo.video, demo.fingerprint))
            return False
        return True

    def _find_pairs(self) -> dict[str, Pair]:
        damaged = {video for video, _ in self._damaged}
        whole = (
            demo
            for demo in self._folders.demos_to_judge()
            if demo.video not in damaged or (demo.video, demo.fingerprint) not in self._damaged
        )
        self._pairs = pairs = {pair.name: pair for pair in find_pairs(whole)}
        return pairs

    def _pair(self, name: str) -> Pair:
        pair = self._pairs.get(name)
        # A new Pair reads the files again, which may have been replaced since they were offered.
        if pair is None or Pair(pair.demos).name != name:
            pair = self._find_pairs().get(name)
        if pair is None:
            raise ValueError("That pair's recordings are no longer here.")
        return pair


def _described(pair: Pair, judge: str) -> dict[str, Any]:
    facts, goal = pair.demos[0].metadata, _goal_of(pair.demos[0])
    interaction = goal.interaction.name.lower() if goal else None
    return {
        "name": pair.name,
        "task": facts.get("task"),
        "seed": facts["seed"],
        "has_goal": goal is not None,
        "aim": aim_of(facts["engine"], facts.get("task"), interaction, judged=True),
        "outcomes": [demo.outcome for demo in pair.sides_for(judge)],
    }


def _goal_of(demo: Demo) -> Goal | None:
    with contextlib.suppress(ValueError):  # The videos can be judged without it.
        first = next(demo.annotations(), None)
        if first and first.goal.interaction is not Interaction.NONE:
            return first.goal
    return None
