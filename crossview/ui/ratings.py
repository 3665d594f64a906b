"""TrueSkill-style ratings from votes, laid out like Table 2 of the S-BC paper."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from openskill.models import ThurstoneMostellerFull

from crossview.ui.votes import QUESTIONS, Question, Vote, agent_key

# TrueSkill's defaults, on a scale where an unknown agent is 0 +- 1. Agents do not learn between
# votes, so there is no drift. A gamma of 1 makes a duel's update TrueSkill's own.
_PERFORMANCE_NOISE = 0.5
_DRAW_PROBABILITY = 0.1
_MODEL = ThurstoneMostellerFull(
    mu=0.0,
    sigma=1.0,
    beta=_PERFORMANCE_NOISE,
    epsilon=NormalDist().inv_cdf((1 + _DRAW_PROBABILITY) / 2) * math.sqrt(2) * _PERFORMANCE_NOISE,
    gamma=lambda *_: 1.0,
    tau=0.0,
)
_RANKS: dict[str, list[float]] = {"left": [1, 2], "right": [2, 1], "draw": [1, 1]}


@dataclass(frozen=True)
class Rating:
    """A skill, and the standard deviation of the belief in it."""

    skill: float
    uncertainty: float
    votes: int

    def __str__(self) -> str:
        return f"{round(self.skill, 2) + 0:+.2f} ± {self.uncertainty:.2f}"


@dataclass(frozen=True)
class Row:
    """An agent's rating in each of the table's tasks, or ``None`` where it has no vote."""

    agent: str
    by_task: list[Rating | None]
    average: Rating


@dataclass(frozen=True)
class RatingTable:
    """The answers to one question, best agent first."""

    title: str
    tasks: list[str]
    rows: list[Row]

    def as_text(self) -> list[list[str]]:
        """Return the heading and then each row."""
        lines = [["Agent", *self.tasks, "Average", "Votes"]]
        for row in self.rows:
            cells = [str(rating or "") for rating in (*row.by_task, row.average)]
            lines.append([row.agent, *cells, str(row.average.votes)])
        return lines


def rate(votes: Sequence[Vote], question: Question) -> RatingTable:
    """Rate each task on its own, taking the votes in order."""
    votes = _with_one_name_each(votes)
    several_engines = len({vote.engine for vote in votes}) > 1
    votes_by_task = defaultdict(list)
    for vote in votes:
        prefix = vote.engine if several_engines or not vote.task else ""
        votes_by_task[f"{prefix} {vote.task}".strip()].append(vote)
    tasks = sorted(votes_by_task)
    columns = [_rate_task(votes_by_task[task], question) for task in tasks]
    rows = []
    for agent in {agent for column in columns for agent in column}:
        by_task = [column.get(agent) for column in columns]
        rows.append(Row(agent, by_task, _average([rating for rating in by_task if rating])))
    rows.sort(key=lambda row: (-row.average.skill, row.agent))
    return RatingTable(QUESTIONS[question], tasks, rows)


def _with_one_name_each(votes: Sequence[Vote]) -> list[Vote]:
    """Spell each agent as it first was. A vote between two of its spellings rates nobody."""
    names: dict[str, str] = {}
    renamed = []
    for vote in votes:
        left, right = (names.setdefault(agent_key(x), x) for x in (vote.left, vote.right))
        if left != right:
            renamed.append(vote.model_copy(update={"left": left, "right": right}))
    return renamed


def _rate_task(votes: Sequence[Vote], question: Question) -> dict[str, Rating]:
    counts = Counter(agent for vote in votes for agent in (vote.left, vote.right))
    beliefs = {agent: _MODEL.rating() for agent in counts}
    for vote in votes:
        teams = [[beliefs[vote.left]], [beliefs[vote.right]]]
        ranks = list(_RANKS[getattr(vote, question)])
        [beliefs[vote.left]], [beliefs[vote.right]] = _MODEL.rate(teams, ranks=ranks)
    return {agent: Rating(each.mu, each.sigma, counts[agent]) for agent, each in beliefs.items()}


def _average(ratings: Sequence[Rating]) -> Rating:
    uncertainty = math.hypot(*(each.uncertainty for each in ratings)) / len(ratings)
    votes = sum(each.votes for each in ratings)
    return Rating(fmean(each.skill for each in ratings), uncertainty, votes)
