"""``crossview index``."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import tyro

from envwrappers import INTERACTION12, engines
from envwrappers.commands import resumable_work
from envwrappers.doom.survival.catalogue import SURVIVAL_TASKS
from envwrappers.workers import Workers
from policies import SBCPolicy, SBCSettings
from policies.encoders import load_encoder
from policies.precision import Precision
from policies.sbc.saving import check_replaceable
from policies.sbc.settings import AuthorsTask


def index(
    folder: tyro.conf.Positional[Path],
    out: Path | None = None,
    encoder: str = "vpt-nano",
    limit: int | None = None,
    authors: AuthorsTask | None = None,
    index: Path | None = None,
    device: str = "cpu",
    precision: Precision = "float32",
    workers: int | None = None,
    ray: str | None = None,
) -> None:
    """Make an S-BC agent from a folder of demonstrations. Run it again to resume or update.

    Args:
        folder: Pairs of .mp4 and .jsonl. Nothing is written there.
        out: Where the policy is saved; by default runs/sbc-FOLDER.
        encoder: vpt-nano, dino, or the files or hub id of a VPT or DINOv2.
        limit: Use only the first so many demonstrations.
        authors: Use the authors' settings for this BASALT task, in place of calibrated ones.
        index: Where encoded demonstrations are kept for next time; by default, your cache folder.
        device: Where the encoder runs.
        precision: The encoder's precision.
        workers: Processes that encode; by default one, or as many as fit the cluster.
        ray: Run them on the Ray cluster at this HOST:PORT, or auto.
    """
    out = (out or Path("runs", f"sbc-{folder.expanduser().resolve().name}")).expanduser()
    check_replaceable(out)
    settings = SBCSettings.authors(authors) if authors else SBCSettings()
    with resumable_work():
        with Workers(workers, ray, device=device) as started:
            loaded = load_encoder(encoder, device, precision)
            policy = SBCPolicy.from_demos(folder, loaded, settings, limit, index, started)
        policy.save(out)
    print(f"Indexed {len(policy.latents):,} frames of {len(policy.demos):,} demonstrations.")
    print("The authors' thresholds:" if authors else "Calibrated thresholds:")
    for name, value in vars(policy.thresholds).items():
        print(f"  {name}: {value:.3g}")
    print(f"Play it with: {shlex.join(_play_command(policy, out))}")


def _play_command(policy: SBCPolicy, out: Path) -> list[str]:
    """Our own recordings tell which game to play, where they all agree. Capitals mark the rest."""
    command = ["crossview", "run", "--policy", str(out)]
    engine, task, resolution = (_shared(policy, key) for key in ("engine", "task", "resolution"))
    name = next((x.name for x in engines().values() if x.id == engine), "ENGINE")
    if name != "doom":
        command += ["--env", name]
    if name == "doom" and task and task not in (*SURVIVAL_TASKS, *INTERACTION12):
        command += ["--env-options", f"scenario={task}"]
    elif task or name in ("doom", "ENGINE"):
        command += ["--task", str(task or "TASK")]
    if isinstance(resolution, list):
        command += ["--resolution", *map(str, resolution)]
    return command


def _shared(policy: SBCPolicy, key: str) -> Any:
    first, *others = (demo.metadata.get(key) for demo in policy.demos)
    return first if all(other == first for other in others) else None
