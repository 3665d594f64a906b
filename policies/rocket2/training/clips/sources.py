"""Chooses the clips that a run learns from, and those that it holds out."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from envwrappers.demos import Demo, Problem, find_demos
from envwrappers.demos.problems import OnProblem
from envwrappers.runtime.identity import file_digest, identity_of
from envwrappers.tasks import FIRST_EVALUATION_SEED
from policies.relabelling.origin import origin_of


def find_clips(folders: Sequence[str | Path], on_problem: OnProblem) -> list[Demo]:
    """Return relabelled clips, and won episodes that have the engine's own ``target_mask``."""
    if not folders:
        raise ValueError("Name at least one folder of clips.")
    clips: dict[Path, Demo] = {}
    for folder in folders:
        demos, problems = find_demos(folder, on_problem), []
        for demo in demos:
            if cause := _unfitness(demo):
                problems.append(Problem(demo.video, None, "bad_clip", f"{cause}; it is skipped."))
            else:
                clips[demo.video.resolve()] = demo
        if len(problems) == len(demos):
            raise ValueError(f"{folder} holds no clip to learn from. The first is {problems[0]}")
        for problem in problems:
            on_problem(problem)
    return list(clips.values())


def _unfitness(demo: Demo) -> str | None:
    if (demo.metadata.get("seed") or 0) >= FIRST_EVALUATION_SEED:
        return f"its seed is {FIRST_EVALUATION_SEED:,} or more, and so is kept for evaluation"
    try:
        first = next(demo.annotations(), None)
    except ValueError as error:
        return str(error)
    if origin_of(demo):
        return None
    if first is None or "target_mask" not in first.info:
        return "it has no masks, which crossview relabel makes"
    return None if demo.success else "it was not won, so its mask may mislead"


def split_clips(clips: Sequence[Demo], share: float, seed: int) -> tuple[list[Demo], list[Demo]]:
    """Return clips to learn from and clips to hold out, which share no recording."""
    sources = [(origin_of(clip) or clip).fingerprint for clip in clips]
    distinct = np.random.default_rng(seed).permutation(sorted(set(sources)))
    held = set(distinct[: min(round(share * len(distinct)), len(distinct) - 1)])
    pairs = list(zip(clips, sources, strict=True))
    return [x for x, of in pairs if of not in held], [x for x, of in pairs if of in held]


def describe_clips(clips: Sequence[Demo]) -> dict[str, int | str]:
    """Return what tells a resumed run that the clips or their masks have changed."""
    masks = [file_digest(clip.annotations_file) for clip in clips]
    # Some finished runs know their clips only by this sample of each.
    sampled = "".join(x.sampled_fingerprint + mask for x, mask in zip(clips, masks, strict=True))
    return {
        "clips": len(clips),
        "clips_digest": hashlib.sha256(sampled.encode()).hexdigest()[:16],
        "clips_contents": identity_of([clip.fingerprint for clip in clips], masks),
    }
