"""Puts a finished comparison's sections together in a report."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from benchmarks.experiments.imitation.ablation import ablation_section
from benchmarks.experiments.imitation.agents import method_record
from benchmarks.experiments.imitation.copy_clips import ABOUT_CLIPS
from benchmarks.experiments.imitation.creative import creative_section
from benchmarks.experiments.imitation.encoders import EncoderFacts
from benchmarks.experiments.imitation.latent_map import map_section
from benchmarks.experiments.imitation.ranking import ranking_headlines, ranking_section
from benchmarks.experiments.imitation.results import Results
from benchmarks.experiments.imitation.settings import Method
from benchmarks.experiments.imitation.swap import swap_headlines, swap_section
from benchmarks.experiments.imitation.times import (
    completion_section,
    readiness_headlines,
    readiness_section,
)
from benchmarks.experiments.imitation.traces import trace_section
from benchmarks.report import Report
from envwrappers.registry import find_engine
from envwrappers.runtime.progress import track

_SECTIONS = (
    ranking_section,
    creative_section,
    completion_section,
    readiness_section,
    ablation_section,
    swap_section,
    trace_section,
    map_section,
)


def summarise(results: Results, encoder: EncoderFacts | None) -> Report:
    settings = results.settings
    labels = [results.label(method) for method in settings.methods]
    in_table = {(label, task) for label in labels for task in results.judged_tasks}
    held_out = results.held_out_task
    return Report(
        f"Imitation in {settings.protocol.game}",
        _caveat(results),
        {results.label(x): _describe(results, x, encoder) for x in settings.methods},
        _record(results, encoder),
        [x for x in results.episodes if (x.condition, x.task) in in_table],
        [*ranking_headlines(results), *readiness_headlines(results), *swap_headlines(results)],
        {held_out: f"kept out of {settings.encoder_source}'s training"} if held_out else {},
        [section for make in track(_SECTIONS, "Sections") if (section := make(results))],
        [x for x in results.episodes if (x.condition, x.task) not in in_table],
        ABOUT_CLIPS,
    )


def _caveat(results: Results) -> str:
    settings = results.settings
    sentences = [settings.protocol.caveat, "Frames are {}x{}.".format(*settings.frame_size)]
    if results.lessons and not settings.demos:
        sentences.append("The demonstrations are the scripted teacher's wins, on training seeds.")
    if settings.step_limit:
        sentences.append(f"Episodes end at {settings.step_limit} steps, not the tasks' own limits.")
    if len(settings.seeds) < (usual := settings.protocol.full.episodes):
        sentences.append(
            f"This is a short run, of {len(settings.seeds)} episodes a task where the full "
            f"comparison has {usual}."
        )
    return " ".join(sentences)


def _describe(results: Results, method: Method, encoder: EncoderFacts | None) -> str:
    if method == "random" or encoder is None:
        return "Random buttons and camera moves."
    if method == "vpt":
        return f"{encoder.source} as it was pre-trained, which is never told the task."
    chosen, count = method_record(results.settings, method, encoder), results.settings.counts[-1]
    if method == "sbc":
        thresholds = "the authors' settings" if chosen["thresholds"] else "calibrated thresholds"
        return f"Searches {count} demonstrations by {encoder.source}'s latents, with {thresholds}."
    if method == "bc":
        return (
            f"{encoder.source}, fine-tuned on {count} demonstrations; epochs: {chosen['epochs']}."
        )
    return (
        f"Learns from {count} demonstrations on {encoder.source}'s latents, in "
        f"{chosen['steps']:,} steps of play, without the task's reward."
    )


def _record(results: Results, encoder: EncoderFacts | None) -> dict[str, Any]:
    settings = results.settings
    paths = {name: getattr(settings, name) for name in ("demos", "cave_classifier", "mineclip")}
    return {
        **{name: value for name, value in asdict(settings).items() if name != "out"},
        **{name: path and str(path) for name, path in paths.items()},
        "method": settings.methods,
        "task": settings.tasks,
        "demo_counts": settings.counts,
        "episodes": len(settings.seeds),
        "seed": settings.seeds[0],
        "resolution": settings.frame_size,
        "workers": settings.worker_count,
        "encoder": encoder and encoder.source,
        "encoder_identity": encoder and encoder.identity,
        "env_id": find_engine(settings.env).id,
        "methods": {x: method_record(settings, x, encoder) for x in settings.learners if encoder},
        "checkpoints": {
            task: {x.label: str(x.checkpoint) for x in results.learners if x.task == task}
            for task in settings.tasks
        },
    }
