"""What each of the page's orders does. It has no clock and no thread; ``session`` gives both."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from crossview.playing import Game
from crossview.ui import messages
from crossview.ui.choices import Choices
from crossview.ui.episode import AgentEpisode, Episode
from crossview.ui.folders import file_name, free_stem
from crossview.ui.hands import Hands
from crossview.ui.messages import Setup
from crossview.ui.recordings import Recordings
from crossview.ui.steering import Steering
from envwrappers.demos import RecordDemos
from policies import Policy, SBCPolicy
from policies.prompting import GoalPrompter
from policies.prompting.marks import checked_text

_FRAMES_BETWEEN_REPORTS = 20


class Studio:
    """One game, played by an agent or by a person.

    Args:
        announce: tells the page what is taking time.

    Attributes:
        steps: all that have been played, in every episode.
        saved_video: the name of this episode's, while it has every step.
    """

    def __init__(
        self, choices: Choices, prompter: GoalPrompter, announce: Callable[[str], None]
    ) -> None:
        self.hands = Hands()
        self.steering = Steering(prompter, announce)
        self.setup = choices.first_setup
        self.episode: Episode | None = None
        self.policy: Policy | None = None
        self.running = False
        self.steps = 0
        self.saved_video: str | None = None
        self._choices = choices
        self._announce = announce
        self._recordings = Recordings(choices.folders)
        self._game: Game | None = None
        self._env: gym.Env[Any, Any] | None = None
        self._policy_name: str | None = None
        self._person = "someone"
        # People play training seeds, so that an agent which copies them can be tested fairly.
        self._seeds = {"steer": self.setup.seed, "play": 0}
        self._listings: dict[str, Any] = {}

    def obey(self, order: messages.Order | np.ndarray) -> None:
        """Carry out an order, or take an uploaded image as the goal view."""
        match order:
            case messages.Open():
                self.open(self._changed(**order.model_dump(exclude_unset=True, exclude={"type"})))
            case messages.Switch(mode=mode) if mode != self.setup.mode:
                self.open(self._changed(mode=mode, seed=self._seeds[mode]))
            case messages.Plain(type="run"):
                self._run()
            case messages.Plain(type="pause"):
                self.pause()
            case messages.Plain(type="step"):
                self.pause()
                self.step()
            case messages.Plain(type="reset"):
                self.open(self.setup)
            case messages.Plain(type="finish"):
                self.stop("stopped")
            case messages.Plain(type="save_video"):
                self._save_video()
            case messages.Plain(type="index"):
                self._index()
            case messages.Sign():
                self._sign(order.name)
            case messages.Decide():
                self._decide(order)
            case messages.Go():
                self._go(order.interaction)
            case messages.Look():
                self.steering.look(self._paused_for_a_goal(), order)
            case messages.Mark():
                self.steering.mark(self._paused_for_a_goal(), order)
            case messages.Describe():
                self._paused_for_a_goal()
                self.steering.mark_by_words(checked_text(order.text))
            case messages.Controls():
                self.steering.move_camera(self._paused_for_a_goal(), order)
            case np.ndarray():
                self._paused_for_a_goal()
                self.steering.show_upload(order)

    def open(self, setup: Setup) -> None:
        """Begin an episode. A choice that is not on offer leaves the present one alone."""
        game = self._choices.game(setup.engine, setup.task, setup.step_limit)
        if setup.policy != self._policy_name:
            player = self._choices.player(setup.policy)
            self._announce(f"Loading {setup.policy}. A first use may download a model.")
            self.policy, self._policy_name = player.load(), setup.policy
        self._drop_episode()
        self.steering.close()
        self.setup, self._seeds[setup.mode] = setup, setup.seed
        self._list_files()
        if game != self._game or self._env is None:
            self._announce(f"Starting {setup.engine}.")
            self._close_env()
            self._env, self._game = game.make(), game
        if setup.mode == "steer":
            self.episode = AgentEpisode(self._env, setup.seed, self.policy)
        else:
            details = {"agent": f"{self._person} (person)", "menu_task": setup.task}
            folder = self._choices.folders.undecided
            recorder = RecordDemos(self._env, folder, details=details, keep_on_error=True)
            self.episode = Episode(recorder, setup.seed)
        self.steering.begin(self.episode)

    def step(self) -> None:
        episode = self._episode()
        if episode.outcome:
            raise ValueError("This episode has ended. Reset it, or choose another seed.")
        try:
            if isinstance(episode, AgentEpisode):
                episode.advance()
            else:
                episode.step(self.hands.take())
        except Exception:
            self.stop("crashed")
            raise
        self.steps += 1
        self.saved_video = None
        if episode.outcome:
            self.stop(episode.outcome)

    def pause(self) -> None:
        self.running = False

    def stop(self, outcome: str) -> None:
        """End the episode. What a person has played of it becomes an undecided recording."""
        self.pause()
        if episode := self.episode:
            episode.outcome = episode.outcome or outcome
            if isinstance(episode.env, RecordDemos):
                episode.env.end_episode()
                self._list_files()

    def describe(self) -> dict[str, Any]:
        episode = self.episode
        return {
            "setup": self.setup.model_dump(),
            "running": self.running,
            "episode": episode and episode.describe(),
            "goal": episode and self.steering.describe(episode),
            "takes_goals": self._takes_goals,
            "copies": isinstance(self.policy, SBCPolicy),
            "saved_video": self.saved_video,
            **self._listings,
        }

    def close(self) -> None:
        try:
            self._drop_episode()
        finally:
            self.steering.close()
            self._close_env()

    @property
    def _takes_goals(self) -> bool:
        ignores_them = self.policy is None or isinstance(self.policy, SBCPolicy)
        return self.setup.mode == "steer" and not ignores_them

    def _episode(self) -> Episode:
        if self.episode is None:
            raise ValueError("No game is open. Press Reset, or choose another.")
        return self.episode

    def _paused_for_a_goal(self) -> AgentEpisode:
        if not (isinstance(episode := self._episode(), AgentEpisode) and self._takes_goals):
            raise ValueError("This player ignores goals. Steer a policy such as nano.")
        self.pause()
        return episode

    def _run(self) -> None:
        if self._episode().outcome:
            self.open(self.setup)
        self.running = True

    def _go(self, interaction: str) -> None:
        episode = self._paused_for_a_goal()
        goal, number = self.steering.take_goal(episode, interaction)
        if episode.actions and not episode.outcome:
            episode.set_goal(goal, number)
        else:
            self._drop_episode()
            self.episode = AgentEpisode(episode.env, episode.seed, self.policy, goal, number)
        self.running = True

    def _save_video(self) -> None:
        if not isinstance(episode := self._episode(), AgentEpisode):
            raise ValueError("Keep the episode: a recording has its own video.")

        def report(step: int) -> None:
            if step % _FRAMES_BETWEEN_REPORTS == 0:
                self._announce(f"Saving the video: frame {step:,} of {len(episode.reel):,}.")

        self.pause()
        folder, setup = self._choices.folders.videos, self.setup
        name = free_stem(folder, file_name(setup.engine, setup.task, setup.seed)) + ".mp4"
        episode.reel.save_video(folder / name, report)
        self.saved_video = name

    def _sign(self, name: str) -> None:
        changed, self._person = name != self._person, name
        if changed and self.setup.mode == "play" and self.episode and not self.episode.actions:
            self.open(self.setup)

    def _decide(self, order: messages.Decide) -> None:
        (self._recordings.keep if order.type == "keep" else self._recordings.discard)(order.name)
        self._list_files()
        recorder = self.episode and self.episode.env
        latest = recorder.last_demo if isinstance(recorder, RecordDemos) else None
        if latest and latest.name == order.name:  # On to the next scene, or this one again.
            seed = min(self.setup.seed + (order.type == "keep"), messages.MAX_SEED)
            self.open(self._changed(seed=seed))

    def _index(self) -> None:
        self.pause()
        engine, task = self.setup.engine, self.setup.task
        self._announce("Indexing the kept recordings. Only new ones are encoded.")
        checkpoint = self._recordings.index(engine, task)
        newest = max(self._recordings.kept(engine, task), key=lambda x: x.video.stat().st_mtime)
        name = self._choices.name_of(checkpoint, self._choices.folders.out)
        self._policy_name = None  # The same name may now mean a larger index.
        self.open(self._changed(mode="steer", policy=name, seed=newest.metadata.get("seed") or 0))
        self.running = True

    def _changed(self, **changes: Any) -> Setup:
        return self.setup.model_copy(update=changes)

    def _list_files(self) -> None:
        self._listings = {
            "policies": list(self._choices.players()),
            "recordings": self._recordings.describe(self.setup.engine, self.setup.task),
        }

    def _drop_episode(self) -> None:
        self.stop("stopped")
        self.episode, self.saved_video = None, None

    def _close_env(self) -> None:
        env, self._env = self._env, None
        if env:
            env.close()
