"""Shows blind pairs, takes votes, and records agents so that there are pairs to show."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym

from benchmarks.pairs import Pair, find_pairs, unjudged
from benchmarks.ratings import rate
from benchmarks.votes import QUESTIONS, Vote, add_vote, read_votes
from crossview.playing import Game, Player, make_agent, parse_options
from crossview.ui import pictures
from crossview.ui.choices import Choices
from crossview.ui.folders import file_name
from crossview.ui.messages import Ballot, Contest
from crossview.ui.session import explain
from envwrappers import Goal, Interaction
from envwrappers.demos import Demo, VideoWriter, record_episodes

_VIDEO_SIZE = (640, 360)  # For all, since a video's own size could give its agent away.


class Judging:
    """Holds nothing but what is on the disk, so any number of judges can come and go."""

    def __init__(self, choices: Choices) -> None:
        self._choices, self._folders = choices, choices.folders
        self._lock = threading.Lock()
        self._pairs: dict[str, Pair] = {}
        self._contest: threading.Thread | None = None
        self._closing = threading.Event()
        self._progress: dict[str, Any] = {"running": False, "done": 0, "total": 0, "problem": None}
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
            if not any((x.judge, x.pair) == (vote.judge, vote.pair) for x in self._votes()):
                add_vote(self._folders.votes_file, vote)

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

    @property
    def progress(self) -> dict[str, Any]:
        """How far the latest contest has got."""
        return dict(self._progress)

    def start(self, contest: Contest) -> None:
        """Record in the background. Episodes that are already there count."""
        game = self._choices.game(contest.engine, contest.task)
        players = {name: self._choices.player(name) for name in contest.agents}
        seeds = range(contest.first_seed, contest.first_seed + contest.seeds)
        with self._lock:
            if self._progress["running"]:
                raise ValueError("Episodes are still being recorded. Wait for those first.")
            total = len(players) * len(seeds)
            self._progress = {"running": True, "done": 0, "total": total, "problem": None}
            self._contest = threading.Thread(
                target=self._record_all, args=(game, players, seeds), daemon=True
            )
            self._contest.start()

    def close(self) -> None:
        """Stop recording at the next step. Finished episodes stay."""
        self._closing.set()
        if self._contest:
            self._contest.join()

    def _record_all(self, game: Game, players: dict[str, Player], seeds: range) -> None:
        try:
            for name, player in players.items():
                self._record(game, name, player, seeds)
        except Exception as error:
            self._progress["problem"] = explain(error)
        finally:
            self._progress["running"] = False

    def _record(self, game: Game, name: str, player: Player, seeds: range) -> None:
        details: dict[str, object] = {"agent": name}
        if (policy := player.load()) is not None:
            details["agent_options"] = parse_options(player.policy_options)
            details["checkpoint_sha256"] = policy.checkpoint_sha256
        done_before = self._progress["done"]

        def count_episode() -> None:
            self._progress["done"] += 1

        record_episodes(
            lambda: _Watched(game.make(), self._closing, count_episode),
            functools.partial(make_agent, policy),
            seeds,
            self._folders.episodes / file_name(game.env, game.task or "") / file_name(name),
            lossless=False,
            details=details,
        )
        self._progress["done"] = done_before + len(seeds)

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


class _Watched(gym.Wrapper):
    def __init__(
        self, env: gym.Env[Any, Any], closing: threading.Event, on_end: Callable[[], None]
    ) -> None:
        super().__init__(env)
        self._closing, self._on_end = closing, on_end

    def step(self, action: Any) -> Any:
        if self._closing.is_set():
            raise InterruptedError("The server is stopping.")
        result = _, _, terminated, truncated, _ = self.env.step(action)
        if terminated or truncated:
            self._on_end()
        return result


def _goal_of(demo: Demo) -> Goal | None:
    with contextlib.suppress(ValueError):  # The videos can be judged without it.
        first = next(demo.annotations(), None)
        if first and first.goal.interaction is not Interaction.NONE:
            return first.goal
    return None
