"""What each of the page's orders does. It has no clock and no thread; ``session`` gives both."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from crossview.ui import messages
from crossview.ui.agent import PageAgent
from crossview.ui.aims import aim_of
from crossview.ui.choices import Choices
from crossview.ui.episode import AgentEpisode, Episode, MarkedGoal, PersonsEpisode
from crossview.ui.folders import file_name
from crossview.ui.game_tab import GameTab
from crossview.ui.goal_queue import GoalQueue, QueuePlanner
from crossview.ui.inputs import InputState
from crossview.ui.messages import Mode, Setup
from crossview.ui.recordings import NOBODY, Recordings
from crossview.ui.steering import Steering
from envwrappers import CrossViewEnv
from envwrappers.runtime.outputs import numbered
from policies import Policy, SBCPolicy
from policies.prompting import GoalPrompter
from policies.prompting.marks import checked_text

_FRAMES_BETWEEN_REPORTS = 20
#: S-BC strays and searches again, so it needs longer than the person whom it copies.
_SBC_STEPS_PER_DEMO_STEP = 2


class Controller:
    """An agent's game and a person's, of which one is on the screen.

    Args:
        announce: tells the page what is taking time.

    Attributes:
        steps: all that have been played, in every episode.
        rows: the list of recordings, which is too long to send with every frame.
    """

    def __init__(
        self, choices: Choices, prompter: GoalPrompter, announce: Callable[[str], None]
    ) -> None:
        self.inputs = InputState()
        self.recordings = Recordings(choices.folders)
        self.rows: list[dict[str, Any]] = []
        self.running = False
        self.steps = 0
        self._choices = choices
        self._announce = announce
        self._tabs: dict[Mode, GameTab] = {
            mode: GameTab(choices.first_setup, Steering(prompter, announce))
            for mode in get_args(Mode)
        }
        self._tab = self._tabs["steer"]
        self._person = NOBODY
        self._listings: dict[str, Any] = {}
        self._listing_serials = itertools.count()

    @property
    def setup(self) -> Setup:
        return self._tab.setup

    @property
    def episode(self) -> Episode | None:
        return self._tab.episode

    @property
    def steering(self) -> Steering:
        return self._tab.steering

    @property
    def policy(self) -> Policy | None:
        return self._tab.policy

    @property
    def queue(self) -> GoalQueue:
        return self._tab.queue

    def handle(self, order: messages.Order | np.ndarray) -> None:
        """Carry out an order, or take an uploaded image as the goal view."""
        match order:
            case messages.Open():
                self._change(order.model_dump(exclude_unset=True, exclude={"type"}))
            case messages.Switch(mode=mode) if mode != self.setup.mode:
                self._switch(mode)
            case messages.Plain(type="run"):
                self._run()
            case messages.Plain(type="pause"):
                self.pause()
            case messages.Plain(type="step"):
                self.pause()
                if self._take_goal_shown():
                    self.step()
            case messages.Plain(type="reset"):
                self.open(self.setup)
            case messages.Plain(type="finish"):
                self.stop("stopped")
            case messages.Plain(type="save_video"):
                self._save_video()
            case messages.Plain(type="index"):
                self._index()
            case messages.Plain(type="delete_discarded"):
                self.recordings.delete_discarded()
                self._list_files()
            case messages.Sign():
                self._sign(order.name)
            case messages.Decide():
                self._decide(order)
            case messages.Enqueue():
                self._enqueue(order.interaction, order.words and checked_text(order.words))
            case messages.Dequeue():
                self.queue.remove(order.index, self._goals_begun)
            case messages.ClearPlan():
                if self._goals_begun:
                    self.stop("stopped")
                self.queue.goals.clear()
            case messages.Go() if self.queue.goals:
                self._enqueue(order.interaction, "")
            case messages.Go():
                self.running = self._give_goal(order.interaction)
            case messages.Look():
                self.steering.look(self._paused_for_a_goal(), order)
            case messages.Mark():
                self.steering.mark(self._paused_for_a_goal(), order)
            case messages.Describe():
                self._paused_for_a_goal()
                self.steering.mark_by_words(checked_text(order.text))
            case messages.Controls() if self.steering.camera_can_move:
                self.steering.move_camera(self._paused_for_a_goal(), order)
            case np.ndarray():
                self._paused_for_a_goal()
                self.steering.show_upload(order)

    def open(
        self,
        setup: Setup,
        goal: MarkedGoal | None = None,
        policy: Policy | None = None,
        plays_queue: bool = False,
    ) -> None:
        """Begin an episode. A game or a policy that cannot start leaves the present one alone.

        Args:
            goal: in place of the task's.
            policy: what the setup's name has just come to mean.
            plays_queue: begin with the plan's first goal.
        """
        self.pause()
        tab, game = self._tabs[setup.mode], self._choices.game(setup, setup.step_limit)
        policy = policy or self._policy_called(setup.policy)
        spare = [x for x in self._tabs.values() if x is tab or not x.has_progress]
        lender = next((x for x in spare if x.game == game), None)
        with contextlib.ExitStack() as unless_begun:
            if lender and lender.env:
                env = lender.env
            else:
                self._announce(f"Starting {setup.engine}.")
                env = unless_begun.enter_context(game.make())
            agent = PageAgent(policy, env) if setup.mode == "steer" else None
            if lender:
                lender.drop_episode()
            episode: Episode
            if agent:
                planner = self._planner(env.unwrapped) if plays_queue else None
                episode = AgentEpisode(env, setup.seed, agent, goal, planner)
            else:
                folder = self._choices.folders.undecided
                episode = PersonsEpisode(env, setup.seed, folder, self._person, setup.full_task)
            unless_begun.pop_all()
        if lender:
            lender.env = None
        is_new_policy = policy is not tab.policy
        if _scene_of(setup) != _scene_of(tab.setup):
            tab.queue.leave_scene()
        try:
            for each in spare:
                each.close()
        finally:
            tab.setup, tab.game, tab.env, tab.policy = setup, game, env, policy
            tab.episode, self._tab = episode, tab
        tab.steering.begin(episode)
        tab.steering.follow_plan(episode)
        self._list_files()
        if agent and isinstance(policy, SBCPolicy) and (is_new_policy or not setup.step_limit):
            self._leave_time_to_copy(policy, episode)

    def step(self) -> None:
        episode = self._episode()
        if episode.outcome:
            raise ValueError("This episode has ended. Reset it, or choose another seed.")
        try:
            if isinstance(episode, AgentEpisode):
                episode.advance()
            else:
                episode.step(self.inputs.take())
        except Exception:
            self.stop("crashed")
            raise
        self.steps += 1
        self.steering.follow_plan(episode)
        self._tab.saved_video = None
        if episode.outcome:
            self.stop(episode.outcome)

    def pause(self) -> None:
        self.running = False

    def stop(self, outcome: str) -> None:
        """End the episode. What a person has played of it becomes an undecided recording."""
        self.pause()
        if episode := self.episode:
            episode.end(outcome)
            if isinstance(episode, PersonsEpisode):
                self._list_files()

    def describe(self) -> dict[str, Any]:
        episode, setup = self.episode, self.setup
        shown = episode.describe() if episode else None
        plan, given = None, []
        if isinstance(episode, AgentEpisode) and episode.planner:
            plan, given = episode.plan, episode.planner.given
        return {
            "setup": setup.model_dump(),
            "running": self.running,
            "episode": shown,
            "aim": shown
            and aim_of(setup.engine, setup.task, shown["interaction"], shown["judged"]),
            "goal": episode and self.steering.describe(episode),
            "plan": self.queue.describe(plan, given),
            "takes_goals": self._takes_goals,
            "copies": isinstance(self.policy, SBCPolicy),
            "saved_video": self._tab.saved_video,
            **self._listings,
        }

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for tab in self._tabs.values():
                closing.callback(tab.steering.close)
                closing.callback(tab.close)

    # What is played

    def _change(self, changes: dict[str, Any]) -> None:
        setup = self._choices.changed(self.setup, changes)
        if changes.keys() == {"step_limit"} and self.episode:
            self._limit_steps(setup, self.episode)
        elif setup.mode == "play" and "seed" not in changes:
            self.open(self._at_persons_seed(setup))
        else:
            self.open(setup)

    def _switch(self, mode: Mode) -> None:
        self.pause()
        tab = self._tabs[mode]
        if tab.has_progress:
            self._tab = tab
            self._list_files()
        else:
            setup = self.setup.model_copy(update={"mode": mode, "seed": tab.setup.seed})
            self.open(self._at_persons_seed(setup) if mode == "play" else setup)

    def _at_persons_seed(self, setup: Setup) -> Setup:
        """People play training seeds, so that an agent which copies them can be tested fairly."""
        last, game = self._tabs["play"].setup, (setup.engine, setup.full_task)
        if (last.mode, last.engine, last.full_task) == ("play", *game):
            return setup
        return setup.model_copy(update={"seed": self.recordings.next_seed(*game)})

    def _policy_called(self, name: str) -> Policy | None:
        for tab in self._tabs.values():
            if tab.policy and tab.setup.policy == name:
                return tab.policy
        player = self._choices.player(name)
        self._announce(f"Loading {name}. A first use may download a model.")
        return player.load()

    def _limit_steps(self, setup: Setup, episode: Episode) -> None:
        """Change the limit of an episode under way. Any other begins again, with its goal."""
        if episode.outcome or not episode.actions:
            self.open(setup, episode.own_goal if isinstance(episode, AgentEpisode) else None)
            return
        with self._choices.game(setup, setup.step_limit).make() as unstarted:
            limit = unstarted.get_wrapper_attr("step_limit")
            asked = unstarted.get_wrapper_attr("asked_step_limit")
        if limit is not None and limit <= len(episode.actions):
            raise ValueError(
                f"This episode is already at step {len(episode.actions):,}. "
                f"Reset it before lowering the limit to {limit:,}."
            )
        episode.limit_steps(limit)
        episode.adapter.asked_step_limit = asked
        self._tab.setup, self._tab.game = setup, None

    def _leave_time_to_copy(self, policy: SBCPolicy, episode: Episode) -> None:
        longest = max((demo.metadata.get("steps", 0) for demo in policy.demos), default=0)
        needed = min(_SBC_STEPS_PER_DEMO_STEP * longest, messages.MAX_STEPS)
        if (episode.adapter.step_limit or needed) < needed:
            episode.limit_steps(needed)
            self._tab.setup = self.setup.model_copy(update={"step_limit": needed})
            self._tab.game = None

    def _episode(self) -> Episode:
        if self.episode is None:
            raise ValueError("No game is open. Press Reset, or choose another.")
        return self.episode

    def _list_files(self) -> None:
        game = self.setup.engine, self.setup.full_task
        self.rows = self.recordings.rows(*game)
        self._listings = {
            "menus": self._choices.menus(self.setup),
            "left_out": Counter(getattr(self.policy, "left_out", {}).values()),
            "recordings": {
                "serial": next(self._listing_serials),
                "kept": sum(row["place"] == "kept" for row in self.rows),
                "folder": str(self.recordings.kept_folder(*game)),
            },
        }

    # Steering

    @property
    def _takes_goals(self) -> bool:
        ignores_them = self.policy is None or isinstance(self.policy, SBCPolicy)
        return self.setup.mode == "steer" and not ignores_them

    def _paused_for_a_goal(self) -> AgentEpisode:
        if not (isinstance(episode := self._episode(), AgentEpisode) and self._takes_goals):
            raise ValueError("This player ignores goals. Steer a policy such as nano.")
        self.pause()
        return episode

    def _run(self) -> None:
        if not self._take_goal_shown():
            return
        episode = self._episode()
        was_judged = episode.judged  # A goal on a later frame may be unknown to the next judge.
        if episode.outcome:
            self.open(self.setup, episode.own_goal if isinstance(episode, AgentEpisode) else None)
        self.running = self._episode().judged or not was_judged

    def _take_goal_shown(self) -> bool:
        """Make the goal on the screen the one in force, and say whether the agent may go."""
        self._episode()
        if self.queue.goals and self._takes_goals:
            self._play_queue()
            return True
        if self.steering.has_new_mask:
            return self._give_goal(self.steering.next_interaction)
        self.steering.show_goal_in_force()
        return True

    def _give_goal(self, interaction: str | None) -> bool:
        """Say whether the agent may go. It waits if only now the goal proves to have no judge."""
        episode = self._paused_for_a_goal()
        with self.steering.giving_goal(episode, interaction) as goal:
            if episode.actions and not episode.outcome:
                episode.set_goal(goal)
            else:
                self.open(self.setup, goal)
        begun = self._episode()
        return begun.judged or not begun.adapter.judges_goals

    @property
    def _goals_begun(self) -> int:
        """How many goals of a plan that is under way have had their turn, or are having it."""
        if isinstance(episode := self.episode, AgentEpisode) and not episode.outcome:
            return len(episode.planner.given) if episode.planner else 0
        return 0

    def _enqueue(self, interaction: str, words: str) -> None:
        with self.steering.queueing(self._paused_for_a_goal(), interaction, words) as goal:
            self.queue.add(goal)

    def _play_queue(self) -> None:
        episode = self._paused_for_a_goal()
        if not self._goals_begun:
            for goal in self.queue.goals:  # The policy may have changed since they were queued.
                number = goal.view.object_meant() if goal.view and not goal.words else None
                episode.agent.check_can_follow(episode.objects, number)
            if episode.actions and not episode.outcome:
                episode.follow(self._planner(episode.adapter))
            else:
                self.open(self.setup, plays_queue=True)
        self.steering.follow_plan(self._episode())

    def _planner(self, adapter: object) -> QueuePlanner:
        assert isinstance(adapter, CrossViewEnv)
        return QueuePlanner(self.queue.goals, adapter, self.steering.find_words)

    def _save_video(self) -> None:
        if not isinstance(episode := self._episode(), AgentEpisode):
            raise ValueError("Keep the episode: a recording has its own video.")

        def report(step: int) -> None:
            if step % _FRAMES_BETWEEN_REPORTS == 0:
                self._announce(f"Saving the video: frame {step:,} of {len(episode.frames):,}.")

        self.pause()
        folder, setup = self._choices.folders.videos, self.setup
        if self._tab.saved_video and (folder / self._tab.saved_video).exists():
            return
        wanted = folder / f"{file_name(setup.engine, setup.full_task, setup.seed)}.mp4"
        file = next(x for x in numbered(wanted, ".mp4") if not x.exists())
        episode.frames.save_video(file, report)
        self._tab.saved_video = file.name

    # Recording

    def _sign(self, name: str) -> None:
        self._person = name
        episode = self._tabs["play"].episode
        # A browser that knows no name signs too, which must not unsign what has been played.
        if isinstance(episode, PersonsEpisode) and (name != NOBODY or not episode.actions):
            episode.sign(name)

    def _decide(self, order: messages.Decide) -> None:
        if order.type == "keep":
            self.recordings.keep(order.name, self._person)
        elif order.type == "discard":
            self.recordings.discard(order.name, order.place)
        else:
            self.recordings.restore(order.name, order.place)
        self._list_files()
        setup, episode = self.setup, self.episode
        if setup.mode != "play" or self._tab.has_progress:
            return
        kept = self.recordings.kept_seeds(setup.engine, setup.full_task)
        if order.type == "keep" and setup.seed in kept:
            seed = next(x for x in itertools.count(setup.seed) if x not in kept)
            self.open(setup.model_copy(update={"seed": min(seed, messages.MAX_SEED)}))
        elif isinstance(episode, PersonsEpisode) and episode.saved_as == order.name:
            self.open(setup)

    def _index(self) -> None:
        self.pause()
        game = self.setup.engine, self.setup.full_task
        self._announce("Indexing the kept recordings. Only new ones are encoded.")
        checkpoint, policy = self.recordings.index(*game)
        newest = max(policy.demos, key=lambda demo: demo.video.stat().st_mtime)
        name = self._choices.name_of(checkpoint, self._choices.folders.out)
        changes = {"mode": "steer", "policy": name, "seed": newest.metadata.get("seed") or 0}
        self.open(self.setup.model_copy(update=changes), policy=policy)
        self.running = True


def _scene_of(setup: Setup) -> tuple[str, str, int]:
    return setup.engine, setup.full_task, setup.seed
