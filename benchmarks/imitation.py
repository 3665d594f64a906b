"""Compares S-BC, BC and GAIL on the same demonstrations, as the S-BC paper does."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from benchmarks.core.flags import output_folder
from benchmarks.core.resumable import run_command
from benchmarks.evaluator import evaluate
from benchmarks.experiments.imitation.agents import Learner, get_ready
from benchmarks.experiments.imitation.arenas import Arena
from benchmarks.experiments.imitation.demonstrations import gather
from benchmarks.experiments.imitation.encoders import EncoderFacts
from benchmarks.experiments.imitation.results import Results
from benchmarks.experiments.imitation.settings import Settings
from benchmarks.experiments.imitation.summary import summarise
from benchmarks.experiments.imitation.trials import plan_trials
from benchmarks.judges import CaveClassifier
from benchmarks.report import Report
from envwrappers.workers import Workers
from policies.fast.precision import checked_device


def run(settings: Settings, out: str | Path) -> Report:
    """Record, get the agents ready and play, doing only what the folder lacks."""
    encoder = _check_before_the_run(settings)
    out = output_folder(out, "imitation")
    with Workers(
        settings.worker_count, settings.ray, threads=settings.threads, device=settings.device
    ) as workers:
        lessons = gather(settings, out, workers)
        learners = [
            Learner.plan(settings, method, encoder, task, count, lessons[task], out)
            for task in settings.tasks
            for method in settings.learners
            for count in settings.counts_of(method)
            if encoder
        ]
        get_ready(learners, workers, out)
        trials = plan_trials(settings, learners, encoder)
        episodes = evaluate(trials, workers, out / "episodes.jsonl")
    settings = replace(settings, workers=workers.count)
    return summarise(Results(settings, lessons, learners, episodes), encoder)


def _check_before_the_run(settings: Settings) -> EncoderFacts | None:
    """Open the encoder, the engine and the judges, so that no fault waits until hours in."""
    checked_device(settings.device)
    encoder = EncoderFacts.of(settings.encoder_source) if settings.uses_encoder else None
    if encoder and not encoder.is_vpt and not set(settings.methods) <= {"sbc", "random"}:
        raise ValueError(f"{encoder.source} is no VPT, so it serves only --method sbc random.")
    if settings.cave_classifier:  # In Doom nothing else opens it until the report is drawn.
        CaveClassifier.load(settings.cave_classifier)
    for task in settings.tasks:
        Arena(settings, task).check()
    return encoder


def main(arguments: list[str] | None = None) -> None:
    run_command("imitation", Settings, run, arguments)


if __name__ == "__main__":
    main()
