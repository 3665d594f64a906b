"""Finds the policy class that a checkpoint belongs to, and the trainers of outside packages.

One of our policies is the module ``policies.NAME``, with a ``POLICY_CLASS``. An outside one is an
entry point called NAME in the group ``crossview.policies``. A checkpoint's ``"policy"`` is that
name. An entry point in ``crossview.trainers`` adds the command ``crossview train NAME``::

    [project.entry-points."crossview.policies"]
    chaser = "chaser:Chaser"

    [project.entry-points."crossview.trainers"]
    chaser = "chaser:train"

A trainer is a function that returns its checkpoint's folder, as ``policies.training.fit`` does::

    def train(make_env, settings: ChaserSettings, out, device) -> Path:
        return fit(ChaserTrainer(make_env, settings, device), out, asdict(settings))

Its docstring is the command's help. It takes ``out``, and any of the others, by these names:

``out``
    The run's folder, a ``Path``: ``--out``, by default ``runs/NAME``.
``settings``
    An instance of the dataclass that it is annotated with. Each field is a flag.
``make_env``
    Returns a new environment of any registered engine and task, as ``--env``, ``--task`` and the
    other flags of ``crossview run`` choose. Add ``policies.training.describe_game(env)`` to the
    settings that ``fit`` gets, and a run is resumed only in the same game.
``demos``
    A folder of recordings, a ``Path``, which comes before the flags. With it, the game is by
    default the one that they name.
``device``
    ``--device``, a string.
"""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import pkgutil
import typing
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from envwrappers.runtime.addresses import is_served
from envwrappers.runtime.own_code import names_code
from policies import checkpoints, groot, own, rocket1, steve1
from policies.base import Policy
from policies.random import RandomPolicy
from policies.vpt import released

ENTRY_POINT_GROUP = "crossview.policies"
TRAINERS_GROUP = "crossview.trainers"

_TRAINER_ARGUMENTS = ("out", "settings", "make_env", "demos", "device")


def load(source: str | Path, **options: Any) -> Policy:
    """Open any policy: ``"nano"``, a checkpoint, a hub id, or a name such as ``"random"``.

    It may also be a served policy's ``ws://`` address, an exported ``agent.onnx``, your own
    ``my_file.py:MyPolicy``, or stable-baselines3's ``ppo.zip``. The last two run code, so they
    load only from a local path. Options go to the ``load`` of its class.
    """
    if names_code(source) and not is_served(source):
        return own.load_own(source, **options)
    if opener := _opener_of(source):
        return _load_with(pkgutil.resolve_name(opener), source, options)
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


@dataclasses.dataclass(frozen=True)
class RegisteredTrainer:
    """An outside package's function, the arguments that it takes, and the class of its settings."""

    train: Callable[..., Path]
    arguments: tuple[str, ...]
    settings_class: type | None


def find_trainer(name: str) -> RegisteredTrainer:
    """Return the trainer of this name, or raise ``ValueError`` if it cannot be used."""
    point = next(iter(metadata.entry_points(group=TRAINERS_GROUP, name=name)), None)
    if point is None:
        raise ValueError(f"No installed package offers a trainer called {name!r}.")
    try:
        train = point.load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"The trainer {point.value} cannot be imported: {error}") from error
    parameters = inspect.signature(train).parameters
    arguments = tuple(each for each in parameters if each in _TRAINER_ARGUMENTS)
    try:
        inspect.signature(train).bind(**dict.fromkeys({*arguments, "out"}))
    except TypeError as error:
        raise ValueError(
            f"The trainer {point.value} must take out, and may take "
            f"{', '.join(_TRAINER_ARGUMENTS[1:])}: {error}."
        ) from None
    if "settings" not in arguments:
        return RegisteredTrainer(train, arguments, None)
    settings_class = typing.get_type_hints(train).get("settings")
    if not (isinstance(settings_class, type) and dataclasses.is_dataclass(settings_class)):
        raise ValueError(f"The trainer {point.value} must annotate its settings with a dataclass.")
    return RegisteredTrainer(train, arguments, settings_class)


def _opener_of(source: str | Path) -> str | None:
    """Return the class for a source that its spelling tells apart. It is imported on use."""
    if is_served(source):
        return "policies.served:ServedPolicy"
    if (path := Path(source).expanduser()).is_dir():
        return None
    if path.suffix.lower() == ".onnx":
        return "policies.exported:ExportedPolicy"
    return "policies.sb3:SB3Policy" if path.suffix.lower() == ".zip" else None


def _plays_by_name(policy_class: type[Policy]) -> bool:
    """Ours need a checkpoint, all but one. An outside one may not."""
    return policy_class is RandomPolicy or not policy_class.__module__.startswith("policies.")


def _policy_in(path: Path) -> str:
    if released.is_ours(path):
        return str(checkpoints.read_config(path)["policy"])
    # Released files name no policy.
    if groot.is_release(path):
        return "groot"
    if released.is_release(path):
        return "steve1" if steve1.is_release(path) else "vpt"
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
