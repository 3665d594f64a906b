"""``crossview train groot``."""

from __future__ import annotations

from pathlib import Path

from tyro.conf import OmitArgPrefixes

from crossview.commands.train import RunFlags
from envwrappers.doom.training_envs import task_with_teacher
from policies.checkpoints import as_source
from policies.groot import train


def train_groot(
    settings: OmitArgPrefixes[train.GrootTrainingSettings],
    run: OmitArgPrefixes[RunFlags] = RunFlags(out=Path("runs/groot")),  # noqa: B008
) -> None:
    """Train a small GROOT-style policy from the scripted Doom teachers. Run it again to resume."""
    with run.training():
        checkpoint = train.train_groot(task_with_teacher, settings, run.out, run.device)
    print(f"Saved {as_source(checkpoint)}")
