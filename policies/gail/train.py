"""Sets up a GAIL run. ``trainer`` has the method, and the run's ``latents/`` are a cache."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym

from envwrappers.runtime.progress import track
from policies.gail.repertoire import Repertoire
from policies.gail.settings import GAILSettings
from policies.training.distributed import single_process_device
from policies.training.loop import fit
from policies.training.runs import describe_game
from policies.tuning.demos import chosen_demos, describe_run
from policies.vpt.loading import load_network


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
    from policies.gail.trainer import GAILTrainer

    place = single_process_device(device, "GAIL")
    demos, network = chosen_demos(demos_folder, settings), load_network(settings.base)
    network.eval().requires_grad_(False).to(place)
    with contextlib.ExitStack() as stack:
        games = [stack.enter_context(contextlib.closing(make_env())) for _ in range(settings.envs)]
        description = describe_run(settings, network, demos) | describe_game(games[0])
        repertoire = Repertoire.of(
            action
            for demo in track(demos, "Listing actions")
            for action in demo.actions(on_problem=lambda _: None)  # The cache reports damage.
        )
        envs = LatentEnvs(games, network, repertoire, settings.precision)
        return fit(GAILTrainer(envs, network, repertoire, demos, settings), out, description)
