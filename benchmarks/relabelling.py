"""Measures relabelled masks against Doom's exact ones, on the scripted teachers' play."""

from __future__ import annotations

import functools
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
import tyro

from benchmarks.core.flags import require_known_tasks
from benchmarks.core.scores import students_interval
from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12
from envwrappers.demos import Demo, record_episodes
from envwrappers.doom.levels.level import LEVEL_TASKS
from envwrappers.runtime.commands import resumable_work
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.identity import code_digest
from envwrappers.runtime.outputs import owning, set_aside
from envwrappers.tasks import seed_range
from envwrappers.workers import Workers
from policies.prompting.pretrained import PromptPrecision
from policies.relabelling import RelabelSettings, relabel
from policies.relabelling.origin import Origin


def main(
    settings: tyro.conf.OmitArgPrefixes[RelabelSettings],
    tasks: tuple[str, ...] = INTERACTION12,
    episodes: int = 1,
    seed: int = FIRST_EVALUATION_SEED,
    device: str = "cpu",
    precision: PromptPrecision = "float32",
    out: Path = Path("runs/relabelling"),
    workers: int | None = None,
    ray: str | None = None,
    scenario: str | None = None,
    map: str | None = None,
) -> None:
    """Record, relabel and print each task's mean IoU. Run it again to resume.

    Args:
        tasks: The Doom tasks.
        episodes: Episodes of each task.
        seed: The first episode's seed.
        device: Where SAM 2 runs.
        precision: What SAM 2 computes in.
        out: The folder for the recordings, the clips and the contact sheet.
        workers: Processes that record and track; by default one, or as many as fit the cluster.
        ray: Run them on the Ray cluster at this HOST:PORT, or auto.
        scenario: Play in this level, with --tasks such as any.
        map: One of the scenario's maps.
    """
    require_known_tasks("Doom", tasks, list(LEVEL_TASKS) if scenario else INTERACTION12)
    if episodes < 1 or not tasks:
        raise ValueError("Give at least one task and one episode.")
    seeds, play = seed_range(seed, episodes), out / "recordings"
    options: dict[str, Any] = {"scenario": scenario, "map": map} if scenario else {}
    options["target_mask"] = True
    with owning(out), Workers(workers, ray, device=device) as started:
        _set_aside_what_other_code_made(out)
        demos = {
            task: record_episodes(
                functools.partial(gym.make, "CrossView-Doom-v0", task=task, **options),
                lambda env: env.get_wrapper_attr("make_teacher")(),
                seeds,
                play,
                workers=started,
            )
            for task in tasks
        }
        made = relabel(
            play, out / "clips", settings, device=device, precision=precision, workers=started
        )

    scores = {task: [episode_ious(x, made.clips) for x in each] for task, each in demos.items()}
    print("| Task | Episodes | Masks | Mean IoU |\n| --- | --- | --- | --- |")
    for task, ious in scores.items():
        print(_row(f"`{task}`", ious))
    everything = [each for ious in scores.values() for each in ious]
    print(_row("All", everything))
    if len(everything) > 1:
        # The episode is the unit, since its frames fail together.
        low, high = students_interval([_episode_mean(each) for each in everything])
        print(f"\n95% interval of the mean: {low:.2f} to {high:.2f}")
    if 0 < len(kept := [each for each in everything if each]) < len(everything):
        mean = fmean(fmean(each) for each in kept)
        print(f"{len(everything) - len(kept)} gave no clip, and count as 0. The rest: {mean:.2f}")
    print(f"Check the masks in {made.contact_sheet}")


def _set_aside_what_other_code_made(out: Path) -> None:
    stamp, code = out / "code.txt", code_digest("envwrappers", "policies.relabelling")
    if not stamp.exists() or stamp.read_text() != code:
        set_aside(out, ("recordings", "clips"))
        write_atomically(stamp, code.encode())


def _row(name: str, episodes: list[list[float]]) -> str:
    mean = fmean(_episode_mean(each) for each in episodes)
    return f"| {name} | {len(episodes)} | {sum(len(each) for each in episodes)} | {mean:.2f} |"


def _episode_mean(ious: list[float]) -> float:
    return fmean(ious or [0])  # An episode that gave no clip is a failure.


def episode_ious(demo: Demo, clips: list[Demo]) -> list[float]:
    """Score each of an episode's tracked frames, except where both masks are empty."""
    exact = [note.info["target_mask"] for note in demo.annotations()]
    pairs = [
        (note.info["target_mask"], exact[origin.first_step + note.index])
        for clip in clips
        if (origin := Origin.of(clip)).source == demo.name
        for note in clip.annotations()
        if "target_mask" in note.info
    ]
    return [float(np.sum(a & b) / union) for a, b in pairs if (union := np.sum(a | b))]


if __name__ == "__main__":
    with resumable_work():
        tyro.cli(main)
