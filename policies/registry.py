"""Finds the policy class that a checkpoint belongs to.

One of ours is the module ``policies.NAME``, with a ``POLICY_CLASS``. An outside one is an entry
point called NAME in the group ``crossview.policies``. A checkpoint's ``"policy"`` is that name.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from importlib import metadata
from pathlib import Path
from typing import Any

from policies import checkpoints, rocket1
from policies.base import Policy
from policies.random import RandomPolicy
from policies.vpt import released

ENTRY_POINT_GROUP = "crossview.policies"


def load(source: str | Path, **options: Any) -> Policy:
    """Open any policy: ``"nano"``, a checkpoint, a hub id, or a name such as ``"random"``.

    Options go to the ``load`` of its class.
    """
    if isinstance(source, str) and (named := _class_named(source)):
        if not checkpoints.is_stored(source):
            return _load_with(named, source, options)
        if _plays_by_name(named) and _policy_in(checkpoints.locate(Path(source))) != source:
            checkpoints.require_unshadowed(source, f"the policy {named.__name__}")
    path = checkpoints.locate(source)
    name = _policy_in(path)
    if (policy_class := _class_named(name)) is None:
        cause = f"no installed package offers its policy, {name!r}."
        raise checkpoints.CheckpointError(path / checkpoints.CONFIG_FILE, cause)
    return _load_with(policy_class, path, options)


def _plays_by_name(policy_class: type[Policy]) -> bool:
    """Ours need a checkpoint, all but one. An outside one may not."""
    return policy_class is RandomPolicy or not policy_class.__module__.startswith("policies.")


def _policy_in(path: Path) -> str:
    if released.is_ours(path):
        return str(checkpoints.read_config(path)["policy"])
    # Released files name no policy.
    if released.is_release(path):
        return "vpt"
    return "rocket1" if rocket1.is_release(path) else "rocket2"


def _load_with(policy_class: type[Policy], source: str | Path, options: dict[str, Any]) -> Policy:
    try:
        inspect.signature(policy_class.load).bind(source, **options)
    except TypeError as error:
        raise ValueError(f"{policy_class.__name__}.load {error}.") from error
    return policy_class.load(source, **options)


def _class_named(name: str) -> type[Policy] | None:
    if name in {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}:
        return getattr(importlib.import_module(f"policies.{name}"), "POLICY_CLASS", None)
    points = metadata.entry_points(group=ENTRY_POINT_GROUP, name=name)
    return next((point.load() for point in points), None)
