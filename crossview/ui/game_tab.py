"""The game of the Steer tab or of the Play tab."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from crossview.playing import Game
from crossview.ui.episode import AgentEpisode, Episode
from crossview.ui.goal_queue import GoalQueue
from crossview.ui.messages import Setup
from crossview.ui.steering import Steering
from policies import Policy


@dataclass
class GameTab:
    """Each tab has its own, so that a visit to the other ends no episode.

    Attributes:
        game: what ``env`` was made from, while that still describes it.
        saved_video: the name of the episode's, while it has every step.
    """

    setup: Setup
    steering: Steering
    game: Game | None = None
    env: gym.Env[Any, Any] | None = None
    policy: Policy | None = None
    episode: Episode | None = None
    saved_video: str | None = None
    queue: GoalQueue = field(default_factory=GoalQueue)

    @property
    def has_progress(self) -> bool:
        """Whether a new episode would lose something. A person's ended one is on the disk."""
        if isinstance(episode := self.episode, AgentEpisode):
            has_goals = episode.own_goal or self.steering.has_new_mask or self.queue.goals
            return bool(episode.actions or has_goals)
        return episode is not None and bool(episode.actions) and not episode.outcome

    def drop_episode(self) -> None:
        episode, self.episode, self.saved_video = self.episode, None, None
        if episode:
            episode.end("stopped")

    def close(self) -> None:
        env, self.env, self.game = self.env, None, None
        try:
            self.drop_episode()
        finally:
            if env:
                env.close()
