"""``crossview run``."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import tyro

from crossview.playing import Game, Player, make_agent, seed_range
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.base import Agent
from envwrappers.demos import VideoWriter
from envwrappers.files import write_atomically

_TRACE_FORMAT_VERSION = 1
_TRACE_SUFFIX = ".trace.jsonl"
_SECONDS_BETWEEN_REPORTS = 10.0


def run(
    game: tyro.conf.OmitArgPrefixes[Game],
    player: tyro.conf.OmitArgPrefixes[Player],
    out: Path = Path("runs/play.mp4"),
    episodes: int = 1,
    seed: int = FIRST_EVALUATION_SEED,
) -> None:
    """Play a policy in any engine and save a video, and its trace if it keeps one.

    Ctrl-C ends the play and keeps both.

    Args:
        out: The .mp4, or a folder for it. If that name is taken, a number is added.
        episodes: How many to play, one after another in the video.
        seed: The first episode's. Evaluation uses those from 1,000,000 up.
    """
    seeds, path = seed_range(seed, episodes), _free_name(out.expanduser())
    policy, successes = player.load(), 0
    trace_lines: list[str] = []
    with contextlib.closing(game.make()) as env, contextlib.ExitStack() as saving:
        agent, video = make_agent(policy, env), VideoWriter(path)
        # Whatever stops the play, the frames up to then are worth seeing.
        saving.callback(_save, video, trace_lines)
        for each in seeds:
            obs, _ = env.reset(seed=each)
            agent.reset(seed=each)
            try:
                successes += _play(env, agent, obs, video, f"Seed {each}")
            finally:
                trace_lines += _trace_lines(getattr(policy, "trace", ()), each)
        print(f"{successes} of {episodes} succeeded.")


def _play(env: gym.Env[Any, Any], agent: Agent, obs: Any, video: VideoWriter, title: str) -> bool:
    video.add(obs["pov"])
    steps, ended, reported_at = 0, False, time.monotonic()
    while not ended:
        obs, _, terminated, truncated, info = env.step(agent.act(obs))
        video.add(obs["pov"])
        steps, ended = steps + 1, terminated or truncated
        if time.monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
            print(f"{title}: step {steps}", file=sys.stderr, flush=True)
            reported_at = time.monotonic()
    outcome = "success" if info["success"] else info.get("failure") or "ended"
    print(f"{title}: {outcome} after {steps} steps", flush=True)
    return bool(info["success"])


def _trace_lines(trace: Any, seed: int) -> Iterator[str]:
    for step, record in enumerate(trace):
        line = {"format_version": _TRACE_FORMAT_VERSION, "seed": seed, "step": step}
        yield json.dumps(line | _fields(record), default=_plain) + "\n"


def _fields(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        return dataclasses.asdict(record)
    if hasattr(record, "_asdict"):
        return record._asdict()
    return record if isinstance(record, dict) else {"record": record}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _save(video: VideoWriter, trace_lines: list[str]) -> None:
    video.close()
    if video.path.exists():
        print(f"Saved {video.path}")
    if trace_lines:
        file = video.path.with_suffix(_TRACE_SUFFIX)
        write_atomically(file, "".join(trace_lines).encode())
        print(f"Saved {file}")


def _free_name(out: Path) -> Path:
    if out.is_dir() or not out.suffix:
        out = out / "play.mp4"
    if out.suffix.lower() != ".mp4":
        raise ValueError(f"--out is an .mp4 file or a folder, not {out}.")
    numbered = (out.with_stem(f"{out.stem}-{number}") for number in itertools.count(2))
    return next(
        path
        for path in itertools.chain([out], numbered)
        if not (path.exists() or path.with_suffix(_TRACE_SUFFIX).exists())
    )
