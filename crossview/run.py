"""``crossview run``."""

from __future__ import annotations

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro

from crossview.goal_flags import GoalFlags
from crossview.goal_log import GOAL_SUFFIX, GoalLog
from crossview.playing import TEACHER, Game, Player, make_agent, seed_range
from crossview.trace_log import TRACE_SUFFIX, TraceLog
from envwrappers import FIRST_EVALUATION_SEED, GoalNotFound
from envwrappers.base import Agent
from envwrappers.demos import VideoWriter
from envwrappers.files import partial_of
from policies.rocket1.masks import MaskSettings, describe_masks

_SECONDS_BETWEEN_REPORTS = 10.0


def run(
    game: tyro.conf.OmitArgPrefixes[Game],
    player: tyro.conf.OmitArgPrefixes[Player],
    out: Path = Path("runs/play.mp4"),
    episodes: int = 1,
    seed: int = FIRST_EVALUATION_SEED,
    goal: tyro.conf.OmitArgPrefixes[GoalFlags] = GoalFlags(),  # noqa: B008
    rocket1: tyro.conf.OmitArgPrefixes[MaskSettings] = MaskSettings(),  # noqa: B008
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
        raise ValueError("The teacher is a script that ignores your goal. Try --policy nano.")
    policy, successes, goal_log = player.load(), 0, GoalLog()
    masks = rocket1.source_for(policy, game.has_target_masks and not goal.are_given)
    with (
        contextlib.closing(game.make(target_mask=masks == "engine")) as engine,
        contextlib.ExitStack() as saving,
    ):
        env = goal.wrap(engine)
        if masks:
            env = rocket1.wrap(env, masks, str(getattr(policy, "device", "cpu")))
            print(describe_masks(masks))
        agent = make_agent(policy, env)
        path = saving.enter_context(_claiming(out))
        video = VideoWriter(path)
        # Whatever stops the play, the frames up to then are worth seeing.
        saving.callback(goal_log.save_beside, path)
        trace = saving.enter_context(contextlib.closing(TraceLog(path)))
        saving.callback(_save, video)
        for each in seeds:
            obs, info = env.reset(seed=each)
            if "goal_problem" in info and not (goal.renew_every or goal.task_prompt):
                advice = " --renew-every 30 plays on and keeps looking." if goal.text else ""
                raise GoalNotFound(f"Seed {each}, first frame: {info['goal_problem']}{advice}")
            goal_log.add(obs, info, f"Seed {each}, step 0")
            agent.reset(seed=each)
            try:
                successes += _play(env, agent, obs, video, goal_log, f"Seed {each}")
            finally:
                trace.add(getattr(policy, "trace", ()), each)
        print(f"{successes} of {episodes} succeeded.")


def _play(
    env: gym.Env[Any, Any],
    agent: Agent,
    obs: Any,
    video: VideoWriter,
    goal_log: GoalLog,
    title: str,
) -> bool:
    video.add(obs["pov"])
    steps, ended, reported_at = 0, False, time.monotonic()
    while not ended:
        obs, _, terminated, truncated, info = env.step(agent.act(obs))
        video.add(obs["pov"])
        steps, ended = steps + 1, terminated or truncated
        goal_log.add(obs, info, f"{title}, step {steps}")
        if time.monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
            print(f"{title}: step {steps}", file=sys.stderr, flush=True)
            reported_at = time.monotonic()
    outcome = "success" if info["success"] else info.get("failure") or "ended"
    score = f", with a score of {info['score']:g}" if "score" in info else ""
    print(f"{title}: {outcome} after {steps} steps{score}", flush=True)
    return bool(info["success"])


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


@contextlib.contextmanager
def _claiming(out: Path) -> Iterator[Path]:
    """Take a name that no other run has, be it finished, under way or killed."""
    new_folders = [folder for folder in out.parents if not folder.exists()]
    out.parent.mkdir(parents=True, exist_ok=True)
    numbered = (out.with_stem(f"{out.stem}-{number}") for number in itertools.count(2))
    for path in itertools.chain([out], numbered):
        if not any(path.with_suffix(x).exists() for x in (out.suffix, TRACE_SUFFIX, GOAL_SUFFIX)):
            with contextlib.suppress(FileExistsError):
                partial_of(path).touch(exist_ok=False)
                break
    try:
        yield path
    finally:
        partial_of(path).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # They go only if nothing was saved in them.
            for folder in new_folders:
                folder.rmdir()
