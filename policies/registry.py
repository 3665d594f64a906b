"""Finds the policy class that a checkpoint belongs to."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from policies import checkpoints
from policies.base import Policy
from policies.random import RandomPolicy
from policies.rocket2 import Rocket2Policy

_CLASSES: dict[str, type[Policy]] = {"random": RandomPolicy, "rocket2": Rocket2Policy}


def load(source: str | Path, **options: Any) -> Policy:
    """Open any policy: ``"nano"``, ``"random"``, a checkpoint or a hub id.

    Options go to the ``load`` of its class.
    """
    if source == "random":
        return RandomPolicy.load(**options)
    path = checkpoints.locate(source)
    # The release's own files name no policy.
    name = checkpoints.read_config(path).get("policy", "rocket2") if path.is_dir() else "rocket2"
    if not isinstance(name, str) or name not in _CLASSES:
        cause = f"its policy {name!r} is not one of {sorted(_CLASSES)}."
        raise checkpoints.CheckpointError(path / checkpoints.CONFIG_FILE, cause)
    return _CLASSES[name].load(path, **options)
