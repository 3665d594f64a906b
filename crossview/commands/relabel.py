"""``crossview relabel``."""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path

import torch
import tyro

from envwrappers.runtime.commands import printable, resumable_work
from envwrappers.workers import Workers
from policies import relabelling
from policies.fast.precision import MixedPrecision
from policies.relabelling.origin import Origin


def relabel(
    folder: tyro.conf.Positional[Path],
    settings: tyro.conf.OmitArgPrefixes[relabelling.RelabelSettings],
    out: Path | None = None,
    limit: int | None = None,
    compact: bool = False,
    device: str = "cpu",
    precision: MixedPrecision = "float32",
    threads: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
) -> None:
    """Cut recordings into clips, with SAM 2's masks on what each acts on. Run it again to resume.

    A doubtful clip is left out, and one that you delete stays deleted.

    Args:
        folder: Our own recordings, or OpenAI's contractors'.
        out: The folder for the clips; by default FOLDER-clips.
        limit: Stop once there are this many clips, to look at the contact sheet.
        compact: Write lossy videos, which are much smaller and play in browsers.
        device: Where SAM 2 runs.
        precision: bfloat16 is quicker where the hardware has it, and far slower elsewhere.
        threads: CPU threads in each worker; by default they share the cores, and on Ray have one.
        workers: Processes that track; by default one, or as many as fit the cluster.
        ray: Run them on the Ray cluster at this HOST:PORT, or auto.
    """
    if threads is not None:
        if threads < 1:
            raise ValueError(f"threads must be above zero, not {threads}.")
        torch.set_num_threads(threads)
    out = out or Path(f"{folder.expanduser().resolve()}-clips")
    with resumable_work(), Workers(workers, ray, threads=threads, device=device) as started:
        made = relabelling.relabel(
            folder,
            out,
            settings,
            limit=limit,
            device=device,
            precision=precision,
            lossless=not compact,
            on_problem=lambda problem: print(printable(str(problem)), file=sys.stderr),
            workers=started,
        )
    kinds = Counter(Origin.of(clip).interaction for clip in made.clips)
    listed = ", ".join(f"{name.lower()} {count:,}" for name, count in kinds.most_common())
    print(printable(f"Clips in {out}: {len(made.clips):,}, with {made.new:,} new ({listed})."))
    print(printable(f"Check their masks in {made.contact_sheet}"))
