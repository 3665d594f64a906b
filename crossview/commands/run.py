"""``crossview run``."""

from __future__ import annotations

import contextlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import tyro

from benchmarks.core.task_prompts import TaskPrompts, TaskPromptSettings
from crossview.commands.goal_flags import GoalFlags
from crossview.commands.side_files import GOAL_SUFFIX, TRACE_SUFFIX, GoalLog, TraceLog
from crossview.playing import TEACHER, Game, Player, make_agent
from envwrappers import FIRST_EVALUATION_SEED, GoalNotFound
from envwrappers.demos import VideoWriter
from envwrappers.errors import SceneSkipped
from envwrappers.rollout import Observer, Rollout, Step, leave_out
from envwrappers.runtime.outputs import new_file
from envwrappers.tasks import seed_range
from policies import PromptedPolicy
from policies.rocket1.masks import MaskSettings, describe_masks

_SECONDS_BETWEEN_REPORTS = 10.0


class _Ending(NamedTuple):
    success: bool | None
    total_reward: float


def run(
    game: tyro.conf.OmitArgPrefixes[Game],
    player: tyro.conf.OmitArgPrefixes[Player],
    out: Path = Path("runs/play.mp4"),
    episodes: int = 1,
    seed: int = FIRST_EVALUATION_SEED,
    goal: tyro.conf.OmitArgPrefixes[GoalFlags] = GoalFlags(),  # noqa: B008
    rocket1: tyro.conf.OmitArgPrefixes[MaskSettings] = MaskSettings(),  # noqa: B008
    baselines: tyro.conf.OmitArgPrefixes[TaskPromptSettings] = TaskPromptSettings(),  # noqa: B008
) -> None:
    """Play a policy in any engine and save a video, and its trace if it keeps one.

    Ctrl-C ends the play and keeps both. After a kill, the video so far is NAME.mp4.partial.

    Args:
        out: The .mp4, or a folder for it. If that name is taken, a number is added.
        episodes: How many to play, one after another in the video.
        seed: The first episode's. Evaluation uses those from 1,000,000 up.
    """
    seeds, out = seed_range(seed, episodes), _video_path(out.expanduser())
    goal.check()
    if goal.are_given and player.policy == TEACHER:
        raise ValueError("The teacher is a script that ignores your goal. Try --policy small.")
    policy, goal_log, endings = player.load(), GoalLog(), list[_Ending]()
    baselines.require_used(policy)
    if goal.are_given and isinstance(policy, PromptedPolicy):
        flags = "--prompt-text or --prompt-video" if policy.reads_text else "--prompt-video"
        raise ValueError(f"{policy.title} sees no goal. Tell it what to do with {flags}.")
    masks = rocket1.source_for(policy, game.has_target_masks and not goal.are_given)
    with (
        contextlib.closing(game.make(target_mask=masks == "engine")) as engine,
        contextlib.ExitStack() as saving,
    ):
        env = goal.wrap(engine)
        if masks:
            env = rocket1.wrap(env, masks, str(getattr(policy, "device", "cpu")))
            print(describe_masks(masks))
        if isinstance(policy, PromptedPolicy):
            env = TaskPrompts(env, policy, game.task, baselines)
            print(baselines.describe(policy))
        agent = make_agent(policy, env)
        path = saving.enter_context(new_file(out, [TRACE_SUFFIX, GOAL_SUFFIX]))
        video = VideoWriter(path)
        # Whatever stops the play, the frames up to then are worth seeing.
        saving.callback(goal_log.save_beside, path)
        trace = saving.enter_context(contextlib.closing(TraceLog(path)))
        saving.callback(_save, video)
        observers = [_GoalCheck(goal), goal_log, _Filming(video), _Progress()]
        for tried, each in enumerate(seeds, 1):
            try:
                rollout = Rollout(env, each, observers=observers)
            except SceneSkipped as reason:
                leave_out(each, reason, tried, len(seeds), bool(endings))
                continue
            agent.reset(seed=each)
            try:
                rollout.finish(agent.act)
            finally:
                trace.add(getattr(policy, "trace", ()), each)
            endings.append(_Ending(rollout.success, rollout.total_reward))
        print(_summary(endings))


@dataclass
class _GoalCheck(Observer):
    """Refuses to play without the user's goal, unless it will be looked for again."""

    goal: GoalFlags

    def on_reset(self, rollout: Rollout) -> None:
        problem = rollout.info.get("goal_problem")
        if problem is not None and not (self.goal.renew_every or self.goal.task_prompt):
            advice = " --renew-every 30 plays on and keeps looking." if self.goal.text else ""
            raise GoalNotFound(f"Seed {rollout.seed}, first frame: {problem}{advice}")


@dataclass
class _Filming(Observer):
    video: VideoWriter

    def on_reset(self, rollout: Rollout) -> None:
        self.video.add(rollout.obs["pov"])

    def on_step(self, rollout: Rollout, step: Step) -> None:
        self.video.add(step.obs["pov"])


class _Progress(Observer):
    """Prints the step now and then, and how each episode ended."""

    def on_reset(self, rollout: Rollout) -> None:
        self._reported_at = time.monotonic()

    def on_step(self, rollout: Rollout, step: Step) -> None:
        if rollout.done:
            print(f"Seed {rollout.seed}: {_outcome(rollout)}", flush=True)
        elif time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            print(f"Seed {rollout.seed}: step {rollout.steps}", file=sys.stderr, flush=True)
            self._reported_at = time.monotonic()


def _outcome(rollout: Rollout) -> str:
    verdict = "success" if rollout.success else rollout.failure or "ended"
    score = f", with a score of {rollout.info['score']:g}" if "score" in rollout.info else ""
    if rollout.success is None:
        score += f", not judged, with a return of {rollout.total_reward:g}"
    return f"{verdict} after {rollout.steps} steps{score}"


def _summary(endings: list[_Ending]) -> str:
    verdicts = [each.success for each in endings if each.success is not None]
    returns = [each.total_reward for each in endings if each.success is None]
    sentences = [f"{sum(verdicts)} of {len(verdicts)} succeeded."] if verdicts else []
    if returns:
        which = f"the other {len(returns)}" if verdicts else "this play"
        sentences.append(f"Nothing judges {which}. The mean return is {fmean(returns):g}.")
    return " ".join(sentences)


def _save(video: VideoWriter) -> None:
    video.close()
    if video.path.exists():
        print(f"Saved {video.path}")


def _video_path(out: Path) -> Path:
    if out.is_dir() or not out.suffix:
        out = out / "play.mp4"
    if out.suffix.lower() != ".mp4":
        raise ValueError(f"--out is an .mp4 file or a folder, not {out}.")
    return out.absolute()
