"""``crossview train``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
import tyro

from envwrappers.commands import reporting_errors
from envwrappers.doom import Teacher
from policies.rocket2.training.run import train
from policies.rocket2.training.settings import TrainingSettings


def train_rocket2(
    settings: tyro.conf.OmitArgPrefixes[TrainingSettings],
    out: Path = Path("runs/rocket2"),
    device: str = "cpu",
    threads: int = 1,
) -> None:
    """Train the nano ROCKET-2 from the scripted Doom teachers. Run it again to resume.

    Args:
        out: The run's folder. The checkpoint is its policy/ folder.
        device: Where the network learns.
        threads: CPU threads for learning. Collecting takes one more core.
    """
    if threads < 1:
        raise ValueError(f"threads must be above zero, not {threads}.")
    torch.set_num_threads(threads)
    with reporting_errors(on_interrupt="Interrupted. Run the same command again to resume."):
        print(f"Saved {train(doom_lesson, settings, out, device)}")


def doom_lesson(task: str, resolution: tuple[int, int]) -> tuple[gym.Env[Any, Any], Teacher]:
    env = gym.make("CrossView-Doom-v0", task=task, resolution=resolution, instance_masks=True)
    return env, Teacher(env)
