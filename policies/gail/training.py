"""A whole GAIL run. The ``latents/`` in its folder are a cache.

An engine's state cannot be saved, so each round starts new episodes, and seeds every generator
from its own number. A resumed run then does just what an unbroken one would.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
import torch

from envwrappers.runtime.progress import track
from policies.gail.repertoire import Repertoire
from policies.gail.settings import GAILSettings
from policies.training.distributed import single_process_device
from policies.training.learner import TrainingPrecision, mixed_precision, seeded
from policies.training.runs import Run, mean_figures, open_run
from policies.tuning.cache import DemoCache
from policies.tuning.sources import chosen_demos, defaults_of, describe_run
from policies.vpt.loading import load_network
from policies.vpt.network import VPTNetwork

if TYPE_CHECKING:
    from policies.gail.envs import LatentEnvs
    from policies.gail.learner import Learner, Pairs

_MAX_DEMONSTRATED_STEPS_IN_MEMORY = 50_000


def train_gail(
    demos_folder: str | Path,
    make_env: Callable[[], gym.Env[Any, Any]],
    out: str | Path,
    settings: GAILSettings = GAILSettings(),  # noqa: B008
    device: str = "cpu",
) -> Path:
    """Train a VPT's head by GAIL, or resume the run in ``out``. Return the checkpoint's path.

    Args:
        make_env: Returns a new environment with the common interface. They are closed at the end.
        device: Where the frozen encoder runs.
    """
    from policies.gail.envs import LatentEnvs  # stable-baselines3 is slow to import.
    from policies.gail.learner import Learner

    place = single_process_device(device, "GAIL")
    demos, network = chosen_demos(demos_folder, settings), load_network(settings.base)
    network.eval().requires_grad_(False).to(place)
    with contextlib.ExitStack() as stack:
        games = [stack.enter_context(contextlib.closing(make_env())) for _ in range(settings.envs)]
        description = describe_run(settings, network, demos) | _describe_game(games[0])
        repertoire = Repertoire.of(
            action
            for demo in track(demos, "Listing actions")
            for action in demo.actions(on_problem=lambda _: None)  # The cache reports damage.
        )
        envs = LatentEnvs(games, network, repertoire, settings.precision)
        with _seeded(settings.seed, 0):
            learner = Learner(envs, network, repertoire, settings)
        defaults = defaults_of(settings, description)
        run = stack.enter_context(open_run(out, description, learner, defaults))
        cache = DemoCache(run.folder / "latents", (network.settings.width,), np.float32)
        if not run.log or run.log[-1]["steps"] < settings.steps:
            encode = functools.partial(_encode, network, settings.precision)
            cache.fill(demos, encode, settings.null_actions)
            _run_rounds(run, learner, envs, cache, settings)
        run.delete(cache.folder)
    return run.policy_folder


def _run_rounds(
    run: Run, learner: Learner, envs: LatentEnvs, cache: DemoCache, settings: GAILSettings
) -> None:
    episode_steps = settings.episode_steps or max(cache.lengths)
    envs.set_attr("episode_steps", episode_steps)
    rollout_size = settings.envs * settings.rollout_steps
    total = math.ceil(settings.steps / rollout_size)
    per_round = max(settings.rollouts_per_round, math.ceil(episode_steps / settings.rollout_steps))
    for first in range(len(run.log) * per_round, total, per_round):
        started, rollouts = time.monotonic(), range(first, min(first + per_round, total))
        with _seeded(settings.seed, len(run.log) + 1) as rng:
            envs.seed(int(rng.integers(2**31)))
            demonstrated = _sample_demonstrations(cache, rng)
            title = f"Round {len(run.log) + 1}/{math.ceil(total / per_round)}"
            measured = [
                learner.iterate(demonstrated, rollout / total, restart=rollout == first)
                for rollout in track(rollouts, title)
            ]
        record = {
            "steps": rollouts.stop * rollout_size,
            **mean_figures(measured),
            "seconds": time.monotonic() - started,
        }
        print(run.finish_round(record), file=sys.stderr)


def _describe_game(env: gym.Env[Any, Any]) -> dict[str, str | None]:
    spec = env.unwrapped.spec
    task = getattr(env.unwrapped, "task_name", None) or (spec and spec.kwargs.get("task"))
    return {"engine": spec.id if spec else None, "task": str(task) if task else None}


def _encode(
    network: VPTNetwork, precision: TrainingPrecision, chunks: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    device, memory = next(network.parameters()).device, None
    for frames in chunks:
        steps = torch.from_numpy(network.resize(frames))[None].to(device)
        with mixed_precision(device, precision):
            latents, memory = network(steps, memory)
        yield latents[0].float().cpu().numpy()


def _sample_demonstrations(cache: DemoCache, rng: np.random.Generator) -> Pairs:
    """Return every step, or in a large folder a random stretch of each demonstration."""
    share = min(1, _MAX_DEMONSTRATED_STEPS_IN_MEMORY / sum(cache.lengths))
    stretches = []
    for number, length in enumerate(cache.lengths):
        count = math.ceil(share * length)
        # A stretch wraps round the end, or the first and last steps would seldom be in it.
        start = int(rng.integers(length)) if count < length else 0
        stretches.append(cache.read(number, start, count))
        stretches.append(cache.read(number, 0, max(0, start + count - length)))
    latents, actions = (torch.from_numpy(np.concatenate(x)) for x in zip(*stretches, strict=True))
    return latents, actions


@contextlib.contextmanager
def _seeded(seed: int, round_number: int) -> Iterator[np.random.Generator]:
    """Seed the global generators, which stable-baselines3 draws from, and then put them back."""
    rng, numpy_state = np.random.default_rng([seed, round_number]), np.random.get_state()
    try:
        with seeded(int(rng.integers(2**31))):
            np.random.seed(rng.integers(2**31))
            yield rng
    finally:
        np.random.set_state(numpy_state)
