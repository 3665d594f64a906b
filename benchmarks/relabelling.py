"""Measures relabelled masks against Doom's exact ones, on the scripted teachers' play."""

from __future__ import annotations

import functools
from pathlib import Path
from statistics import fmean

import gymnasium as gym
import numpy as np
import tyro

from benchmarks.flags import evaluation_seeds, require_known_tasks
from benchmarks.scores import students_interval
from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12
from envwrappers.commands import resumable_work
from envwrappers.demos import Demo, record_episodes
from envwrappers.doom import Teacher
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
) -> None:
    """Record, relabel and print each task's mean IoU. Run it again to resume.

    Args:
        tasks: The Doom tasks.
        episodes: Episodes of each task.
        seed: The first evaluation seed.
        device: Where SAM 2 runs.
        precision: What SAM 2 computes in.
        out: The folder for the recordings, the clips and the contact sheet.
        workers: Processes that record and track; by default one, or as many as fit the cluster.
        ray: Run them on the Ray cluster at this HOST:PORT, or auto.
    """
    require_known_tasks("Doom", tasks, INTERACTION12)
    if episodes < 1 or not tasks:
        raise ValueError("Give at least one task and one episode.")
    seeds, play = evaluation_seeds(seed, episodes), out / "recordings"
    with Workers(workers, ray, device=device) as started:
        demos = {
            task: record_episodes(
                functools.partial(gym.make, "CrossView-Doom-v0", task=task, target_mask=True),
                Teacher,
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
    print(f"Check the masks in {made.contact_sheet}")


def _row(name: str, episodes: list[list[float]]) -> str:
    mean = fmean(map(_episode_mean, episodes))
    return f"| {name} | {len(episodes)} | {sum(map(len, episodes))} | {mean:.2f} |"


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
