"""The command line."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import torch
import tyro

from envwrappers.commands import reporting_errors
from envwrappers.doom import Teacher
from policies.rocket2.training.run import train
from policies.rocket2.training.settings import TrainingSettings


@dataclass(frozen=True)
class TrainRocket2:
    """Train the nano ROCKET-2 from the scripted Doom teachers. Run it again to resume."""

    settings: tyro.conf.OmitArgPrefixes[TrainingSettings]
    out: Path = Path("runs/rocket2")
    """The run's folder. The checkpoint is its policy/ folder."""
    device: str = "cpu"
    """Where the network learns."""
    threads: int = 1
    """CPU threads for learning. Collecting takes one more core."""

    def run(self) -> None:
        if self.threads < 1:
            raise ValueError(f"threads must be above zero, not {self.threads}.")
        torch.set_num_threads(self.threads)
        print(f"Saved {train(doom_lesson, self.settings, self.out, self.device)}")


def doom_lesson(task: str, resolution: tuple[int, int]) -> tuple[gym.Env[Any, Any], Teacher]:
    env = gym.make("CrossView-Doom-v0", task=task, resolution=resolution, instance_masks=True)
    return env, Teacher(env)


def main(arguments: list[str] | None = None) -> None:
    with reporting_errors(on_interrupt="Interrupted. Run the same command again to resume."):
        tyro.extras.subcommand_cli_from_dict(
            {"train": {"rocket2": TrainRocket2}}, prog="crossview", args=arguments
        ).run()
