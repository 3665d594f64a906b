"""``crossview index``."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro

from crossview.playing import recorded_level
from envwrappers import engines
from envwrappers.runtime.commands import resumable_work
from envwrappers.runtime.outputs import numbered, owning, set_aside
from envwrappers.workers import Workers
from policies import CheckpointError, SBCPolicy, SBCSettings, checkpoints
from policies.encoders import load_encoder
from policies.fast.precision import Precision
from policies.sbc import saving
from policies.sbc.settings import AuthorsTask
from policies.selection import Reason


def index(
    folder: tyro.conf.Positional[Path],
    out: Path | None = None,
    encoder: str = "vpt-nano-maps",
    limit: int | None = None,
    authors: AuthorsTask | None = None,
    index: Path | None = None,
    device: str = "cpu",
    precision: Precision = "float32",
    workers: int | None = None,
    ray: str | None = None,
    keep: tuple[Reason, ...] = (),
    recordings: bool = True,
) -> None:
    """Make an S-BC agent from a folder of demonstrations. Run it again to resume or update.

    Args:
        folder: Pairs of .mp4 and .jsonl. Nothing is written there.
        out: Where the policy is saved; by default runs/sbc-FOLDER, numbered if that is taken.
        encoder: vpt-nano, vpt-nano-maps, small, dino, or any VPT or DINOv2.
        limit: Use only the first so many demonstrations.
        authors: Use the authors' settings for this BASALT task, in place of calibrated ones.
        index: Where encoded demonstrations are kept for next time; by default, your cache folder.
        device: Where the encoder runs.
        precision: The encoder's precision.
        workers: Processes that encode; by default one, or as many as fit the cluster.
        ray: Run them on the Ray cluster at this HOST:PORT, or auto.
        keep: Also use recordings on evaluation seeds, that failed, or that were cut short.
        recordings: Let the policy carry them, so that their videos move with it.
    """
    if out:
        saving.check_replaceable(out := out.expanduser())
    settings = replace(SBCSettings.authors(authors) if authors else SBCSettings(), keep=keep)
    with resumable_work():
        with Workers(workers, ray, device=device) as started:
            loaded = load_encoder(encoder, device, precision)
            policy = SBCPolicy.from_demos(folder, loaded, settings, limit, index, started)
        if out:
            _save_in(out, policy, folder, recordings)
        else:
            out = _save_in_runs(policy, folder, recordings)
    print(f"Indexed {len(policy.latents):,} frames of {len(policy.demos):,} demonstrations.")
    print("The authors' thresholds:" if authors else "Calibrated thresholds:")
    for name, value in vars(policy.thresholds).items():
        print(f"  {name}: {value:.3g}")
    print(f"Play it with: {shlex.join(_play_command(policy, out))}")


def _save_in(out: Path, policy: SBCPolicy, folder: Path, recordings: bool) -> None:
    with owning(out, wait=True):
        if _holds_another_agent(out, policy, folder):
            print(f"It replaces another agent, which is now in {set_aside(out, saving.PARTS)}.")
        policy.save(out, recordings)


def _save_in_runs(policy: SBCPolicy, folder: Path, recordings: bool) -> Path:
    names = numbered(Path("runs", f"sbc-{folder.expanduser().resolve().name}"))
    while True:
        if (out := next(names)).is_file():
            continue
        with owning(out, wait=True):
            if not _holds_another_agent(out, policy, folder):
                policy.save(out, recordings)
                return out


def _holds_another_agent(out: Path, policy: SBCPolicy, folder: Path) -> bool:
    """An agent is only updated by one that is made in the same way from the same recordings."""
    if not checkpoints.is_stored(out):
        return False
    try:
        place, saved = saving.read_details(out)
        contents = saving.read_saved_contents(place)
    except CheckpointError:
        return True
    if (contents.encoder_identity, saved.settings) != (policy.encoder.identity, policy.settings):
        return True
    present = {x for demo in policy.demos for x in (demo.fingerprint, demo.sampled_fingerprint)}
    are_kept = [entry.fingerprint in present for entry in contents.entries]
    root = folder.expanduser().resolve()
    are_here = (x.demo.video.parent.resolve().is_relative_to(root) for x in contents.entries)
    return not (all(are_kept) or (any(are_kept) and all(are_here)))


def _play_command(policy: SBCPolicy, out: Path) -> list[str]:
    """Our own recordings tell which game to play, where they all agree. Capitals mark the rest."""
    command = ["crossview", "run", "--policy", checkpoints.as_source(out)]
    engine, resolution = (
        _shared([demo.metadata.get(key) for demo in policy.demos])
        for key in ("engine", "resolution")
    )
    task, level = _shared([recorded_level(demo) for demo in policy.demos]) or (None, {})
    name = next((x.name for x in engines().values() if x.id == engine), "ENGINE")
    if name != "doom":
        command += ["--env", name]
    if task or (name in ("doom", "ENGINE") and not level):
        command += ["--task", task or "TASK"]
    if level:
        command += ["--env-options", *(f"{key}={value}" for key, value in level.items())]
    if isinstance(resolution, list):
        command += ["--resolution", *map(str, resolution)]
    return command


def _shared(values: list[Any]) -> Any:
    return values[0] if all(each == values[0] for each in values) else None
