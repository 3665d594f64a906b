"""Records, trains and plays, and puts the comparison's sections together in a report."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.core.command import output_folder
from benchmarks.core.evaluator import evaluate
from benchmarks.core.journal import journal_in
from benchmarks.core.report import Report
from benchmarks.experiments.imitation.agents import EncoderFacts, Learner, get_ready, method_record
from benchmarks.experiments.imitation.curves import curve_headlines, curve_section
from benchmarks.experiments.imitation.demonstrations import gather
from benchmarks.experiments.imitation.envs import TaskEnvs
from benchmarks.experiments.imitation.results import Results
from benchmarks.experiments.imitation.searches import map_section, trace_section
from benchmarks.experiments.imitation.settings import Method, Settings
from benchmarks.experiments.imitation.success import (
    ablation_section,
    creative_section,
    ranking_headlines,
    ranking_section,
    swap_headlines,
    swap_section,
)
from benchmarks.experiments.imitation.times import (
    completion_section,
    readiness_headlines,
    readiness_section,
)
from benchmarks.experiments.imitation.trials import ABOUT_CLIPS, plan_trials
from benchmarks.judges import CaveClassifier
from envwrappers.runtime.progress import track
from policies.fast.precision import checked_device

_SECTIONS = (
    curve_section,
    ranking_section,
    creative_section,
    completion_section,
    readiness_section,
    ablation_section,
    swap_section,
    trace_section,
    map_section,
)


def run(settings: Settings, out: str | Path) -> Report:
    """Record, get the agents ready and play, doing only what the folder lacks."""
    encoder = _check_before_the_run(settings)
    out = output_folder(out, "imitation")
    with settings.make_workers(settings.threads) as workers:
        sets = [gather(settings, out, workers, number) for number in range(settings.demo_sets)]
        learners = [
            Learner.plan(settings, method, encoder, task, count, demo_sets[task], out, number)
            for number, demo_sets in enumerate(sets)
            for task in settings.tasks
            for method in settings.learners
            for count in settings.counts_of(method)
            if encoder
        ]
        get_ready(learners, workers, out)
        trials = plan_trials(settings, learners, encoder)
        episodes = evaluate(trials, workers, journal_in(out))
    settings = replace(settings, workers=workers.count)
    return summarise(Results(settings, sets[0], learners, episodes), encoder)


def _check_before_the_run(settings: Settings) -> EncoderFacts | None:
    """Open the encoder, the engine and the judges, so that no fault waits until hours in."""
    checked_device(settings.device)
    encoder = EncoderFacts.of(settings.encoder_source) if settings.uses_encoder else None
    if encoder and not all(
        encoder.behind(x).is_vpt for x in {*settings.methods} - {"sbc", "random"}
    ):
        raise ValueError(f"{encoder.source} is no VPT, so it serves only --method sbc random.")
    if settings.cave_classifier:  # In Doom nothing else opens it until the report is drawn.
        CaveClassifier.load(settings.cave_classifier)
    for task in settings.tasks:
        TaskEnvs(settings, task).check()
    return encoder


def summarise(results: Results, encoder: EncoderFacts | None) -> Report:
    settings = results.settings
    labels = [results.label(method) for method in settings.methods]
    tasks = *results.judged_tasks, *settings.scenarios
    in_table = {(label, task) for label in labels for task in tasks}
    held_out = results.held_out_task
    headlines = ranking_headlines, curve_headlines, readiness_headlines, swap_headlines
    return Report(
        f"Imitation in {settings.protocol.game}",
        _caveat(results),
        {results.label(x): _describe(results, x, encoder) for x in settings.methods},
        _record(results, encoder),
        [x for x in results.episodes if (x.condition, x.task) in in_table],
        [line for lines in headlines for line in lines(results)],
        {held_out: f"kept out of {settings.encoder_source}'s training"} if held_out else {},
        [section for make in track(_SECTIONS, "Sections") if (section := make(results))],
        [x for x in results.episodes if (x.condition, x.task) not in in_table],
        ABOUT_CLIPS,
    )


def _caveat(results: Results) -> str:
    settings = results.settings
    sentences = [settings.protocol.caveat] if len(settings.scenarios) < len(settings.tasks) else []
    if settings.scenarios:
        sentences.append(
            "ViZDoom's stock scenarios are played with their own buttons, rewards and time "
            "limits. take_cover has no limit, and ends here after a minute."
        )
    sentences.append("Frames are {}x{}.".format(*settings.frame_size))
    if results.demo_sets and not settings.demos:
        sentences.append("The demonstrations are scripted, on training seeds, and none was lost.")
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
    encoder = encoder.behind(method)
    if method == "vpt":
        return f"{encoder.source} as it was pre-trained, which is never told the task."
    chosen, count = method_record(results.settings, method, encoder), results.settings.counts[-1]
    if method == "sbc":
        thresholds = "the authors' settings" if chosen["thresholds"] else "calibrated thresholds"
        return f"Searches {count} demonstrations by {encoder.source}'s latents, with {thresholds}."
    if method == "bc":
        epochs = chosen["epochs"] or "by their length"
        return f"{encoder.source}, fine-tuned on {count} demonstrations; epochs: {epochs}."
    start = (
        "Clones them with its action head, and then plays" if chosen["cloning_updates"] else "Plays"
    )
    return (
        f"Learns from {count} demonstrations on {encoder.source}'s latents. {start} "
        f"{chosen['steps']:,} steps, without the task's reward."
    )


def _record(results: Results, encoder: EncoderFacts | None) -> dict[str, Any]:
    settings, firsts = results.settings, [x for x in results.learners if not x.demo_set]
    return {
        **settings.record(),
        "method": settings.methods,
        "task": settings.tasks,
        "demo_counts": settings.counts,
        "episodes": len(settings.seeds),
        "seed": settings.seeds[0],
        "resolution": settings.frame_size,
        "workers": settings.worker_count,
        "encoder": encoder and encoder.source,
        "encoder_identity": encoder and encoder.identity,
        "env_id": settings.engine.id,
        "methods": {x: method_record(settings, x, encoder) for x in settings.learners if encoder},
        "checkpoints": {
            task: {x.label: str(x.checkpoint) for x in firsts if x.task == task}
            for task in settings.tasks
        },
    }
