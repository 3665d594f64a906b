"""Opens what a run learns from, and describes it so that a resumed run notices any change."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from envwrappers.demos import Demo
from envwrappers.runtime.identity import identity_of
from policies.selection import select_demos
from policies.training.distributed import launched_group
from policies.tuning.settings import TuningSettings
from policies.vpt.network import VPTNetwork

_CONTENTS = "demonstrations_contents"


def chosen_demos(folder: str | Path, settings: TuningSettings) -> list[Demo]:
    selection = select_demos(folder, settings.keep)
    if launched_group().is_main:
        selection.report()
    return selection.demos[: settings.limit]


def describe_run(
    settings: TuningSettings, base: VPTNetwork, demos: Sequence[Demo]
) -> dict[str, Any]:
    """Return the settings, with digests of the starting weights and of the demonstrations."""
    weights = hashlib.sha256()
    for tensor in base.state_dict().values():
        weights.update(tensor.cpu().contiguous().numpy().data)
    recordings = hashlib.sha256("\n".join(demo.sampled_fingerprint for demo in demos).encode())
    return {
        # The digests say what ``keep`` came to, so giving it need not stop a run from resuming.
        **{name: value for name, value in asdict(settings).items() if name != "keep"},
        "base": str(settings.base),
        "base_digest": weights.hexdigest()[:16],
        "demonstrations": len(demos),
        "demonstrations_digest": recordings.hexdigest()[:16],
        _CONTENTS: identity_of([demo.fingerprint for demo in demos]),
    }


def defaults_of(settings: TuningSettings, description: Mapping[str, Any]) -> dict[str, Any]:
    """Return what stands for the entries that an older run's description lacks."""
    defaults = asdict(type(settings)())
    del defaults["keep"]
    return defaults | {_CONTENTS: description[_CONTENTS]}
