"""Opens what a run learns from, and describes it so that a resumed run notices any change."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from envwrappers.demos import Demo, find_demos
from policies.tuning.settings import TuningSettings
from policies.vpt.network import VPTNetwork


def chosen_demos(folder: str | Path, settings: TuningSettings) -> list[Demo]:
    return find_demos(folder)[: settings.limit]


def describe_run(
    settings: TuningSettings, base: VPTNetwork, demos: Sequence[Demo]
) -> dict[str, Any]:
    """Return the settings, with digests of the starting weights and of the demonstrations."""
    weights = hashlib.sha256()
    for tensor in base.state_dict().values():
        weights.update(tensor.cpu().contiguous().numpy().data)
    recordings = hashlib.sha256("\n".join(demo.fingerprint for demo in demos).encode())
    return {
        **asdict(settings),
        "base": str(settings.base),
        "base_digest": weights.hexdigest()[:16],
        "demonstrations": len(demos),
        "demonstrations_digest": recordings.hexdigest()[:16],
    }
