"""Finds engines and tasks by name, without importing them, and makes their environments.

One of our engines is a subpackage with an ``engine.toml``. An outside one is an entry point in the
group ``crossview.engines``, named by its id, or a call of ``register_engine``.

An outside task is a subclass of its engine's adapter, with a scene, a goal or a judge of its own.
It is an entry point in the group ``crossview.tasks``, or a call of ``register_task``.
"""

from __future__ import annotations

import functools
import inspect
import re
import tomllib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvCreator, EnvSpec, load_env_creator

from envwrappers.actions import Action
from envwrappers.base import CrossViewEnv, Observation
from envwrappers.runtime.identity import class_digest, identity_of
from envwrappers.tasks import MACHINE_OPTIONS, TASK_OPTIONS

ENTRY_POINT_GROUP = "crossview.engines"
TASK_ENTRY_POINT_GROUP = "crossview.tasks"

#: A class, or ``"module:Class"``.
Adapter = type[CrossViewEnv] | str

_registered_engines: dict[str, EngineEntry] = {}
_registered_tasks: dict[str, Adapter] = {}


@dataclass(frozen=True)
class EngineEntry:
    """A Gymnasium id, and its adapter."""

    id: str
    adapter: Adapter

    @property
    def name(self) -> str:
        """The short name that commands take: ``minerl`` for ``CrossView-MineRL-v0``."""
        return re.sub(r"^CrossView-|-v\d+$", "", self.id).lower()

    def load(self) -> type[CrossViewEnv]:
        return _loaded(self.adapter)

    def own_tasks(self) -> list[str]:
        """Return the names that the adapter lists. It may take others too."""
        adapter = self.load()
        return [*adapter.interaction_tasks, *adapter.other_tasks]

    def outside_tasks(self) -> dict[str, type[CrossViewEnv]]:
        """Return the registered tasks of this engine. None can displace one of its own."""
        adapter, own = self.load(), self.own_tasks()
        return {
            name: task
            for name, task in _outside_tasks().items()
            if issubclass(task, adapter) and name not in own
        }

    def tasks(self) -> list[str]:
        return [*self.own_tasks(), *self.outside_tasks()]


@functools.cache
def engines() -> dict[str, EngineEntry]:
    """Return every engine by its short name."""
    files = sorted(Path(__file__).parent.glob("*/engine.toml"))
    ours = [EngineEntry(**tomllib.loads(file.read_text("utf-8"))) for file in files]
    points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    installed = [EngineEntry(point.name, point.value) for point in points]
    found: dict[str, EngineEntry] = {}
    for entry in (*ours, *installed, *_registered_engines.values()):
        # A second version, such as Quake-v1, goes by its whole id.
        found.setdefault(entry.id.lower() if entry.name in found else entry.name, entry)
    return found


def find_engine(name: str) -> EngineEntry:
    """Return the engine with this short name or id, in any case."""
    return engines()[engine_name(name)]


def engine_name(name: str) -> str:
    """Return the key in ``engines()`` of a short name or an id, in any case."""
    for key, entry in engines().items():
        if name.lower() in (key, entry.id.lower()):
            return key
    raise ValueError(f"Unknown engine {name!r}; choose from {', '.join(engines())}.")


def register_engine(id: str, adapter: Adapter) -> None:
    """Offer an engine to Gymnasium and to every command of this process, and its workers."""
    if id not in _registered_engines and any(id == each.id for each in engines().values()):
        raise ValueError(f"{id} is an installed engine's id. Choose another.")
    entry = EngineEntry(id, _checked(adapter))
    _register_id(entry)
    _registered_engines[id] = entry
    engines.cache_clear()


def register_task(name: str, adapter: Adapter) -> None:
    """Offer a subclass of an engine's adapter as a task of that engine, in this process."""
    _registered_tasks[name] = _checked(adapter)
    _outside_tasks.cache_clear()


def register_ids() -> None:
    for entry in engines().values():
        try:
            _register_id(entry)
        except gym.error.Error as error:  # One package's mistake must not break the other engines.
            warnings.warn(f"Cannot register {entry.adapter}: {error}", stacklevel=2)


@dataclass(frozen=True)
class EnvFactory:
    """Makes one task's environments. A worker can call it without having registered anything.

    Attributes:
        task: ``None`` leaves the choice to the engine, or to the options.
        outside_task: the class of a registered task.
    """

    engine: EngineEntry
    task: str | None = None
    outside_task: type[CrossViewEnv] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, engine: str, task: str | None = None) -> EnvFactory:
        entry = find_engine(engine)
        if task is None or task in entry.own_tasks():
            return cls(entry, task)
        factory = cls(entry, task, entry.outside_tasks().get(task))
        if not (factory.outside_task or factory._task_option):
            if choices := ", ".join(entry.tasks()):
                raise ValueError(f"{entry.name} has no task {task!r}; it has {choices}.")
            raise ValueError(f"{entry.name} has no tasks, so leave out --task.")
        return factory

    @property
    def adapter(self) -> type[CrossViewEnv]:
        return self.outside_task or self.engine.load()

    @property
    def code_digest(self) -> str:
        """Changes with the adapter's source, which for an outside one no other digest covers."""
        return class_digest(self.adapter)

    @property
    def identity(self) -> str:
        """Changes with whatever could change an episode, given its seed and its actions."""
        options = {name: x for name, x in self.options.items() if name not in MACHINE_OPTIONS}
        level = self.adapter.level_digest(self._arguments)
        return identity_of(self.engine.id, self.task, options, level, self.code_digest)

    def takes(self, option: str) -> bool:
        return option in _option_names(self.adapter)

    def with_options(self, options: Mapping[str, Any]) -> EnvFactory:
        """Add options for the adapter. One that it lacks, or that is set already, is refused."""
        if twice := sorted(options.keys() & self._arguments.keys()):
            raise ValueError(f"{twice[0]} is set by a flag, so leave it out of --env-options.")
        if unknown := sorted(options.keys() - (known := _option_names(self.adapter))):
            raise ValueError(
                f"{self.engine.name} has no option {unknown[0]!r}; choose from "
                f"{', '.join(sorted(known))}."
            )
        return replace(self, options={**self.options, **options})

    def __call__(self) -> gym.Env[Observation, Action]:
        spec = gym.registry.get(self.engine.id) or _spec_of(self.engine)
        if self.outside_task:
            spec = replace(spec, entry_point=cast(EnvCreator, self.outside_task))
        try:
            env = gym.make(spec, **self._arguments)
        except TypeError as error:
            raise ValueError(f"{self.engine.name} cannot use these options: {error}") from error
        if self.outside_task and isinstance(env.unwrapped, CrossViewEnv):
            env.unwrapped.task_name = self.task
        return env

    @property
    def _task_option(self) -> str | None:
        return next(filter(self.takes, TASK_OPTIONS), None)

    @property
    def _arguments(self) -> dict[str, Any]:
        if self.task is None or self.outside_task:
            return dict(self.options)
        return {self._task_option or "task": self.task, **self.options}


def make(engine: str, task: str | None = None, /, **options: Any) -> gym.Env[Observation, Action]:
    """Like ``gym.make``, by an engine's short name, and with registered tasks too."""
    return EnvFactory.of(engine, task).with_options(options)()


@functools.cache
def _outside_tasks() -> dict[str, type[CrossViewEnv]]:
    points = metadata.entry_points(group=TASK_ENTRY_POINT_GROUP)
    found = {}
    for name, adapter in ({each.name: each.value for each in points} | _registered_tasks).items():
        try:
            found[name] = _loaded(adapter)
        except Exception as error:  # One package's mistake must not break the other tasks.
            warnings.warn(f"Cannot load the task {name}: {error}", stacklevel=2)
    return found


def _loaded(adapter: Adapter) -> type[CrossViewEnv]:
    loaded: Any = load_env_creator(adapter) if isinstance(adapter, str) else adapter
    if not (isinstance(loaded, type) and issubclass(loaded, CrossViewEnv)):
        raise ValueError(f"{adapter} is not a subclass of CrossViewEnv.")
    return loaded


def _checked(adapter: Adapter) -> Adapter:
    return adapter if isinstance(adapter, str) else _loaded(adapter)


def _spec_of(entry: EngineEntry) -> EnvSpec:
    # Gymnasium's passive checker breaks for good if the engine dies in its first two calls.
    return EnvSpec(entry.id, cast(EnvCreator | str, entry.adapter), disable_env_checker=True)


def _register_id(entry: EngineEntry) -> None:
    spec = _spec_of(entry)
    gym.register(spec.id, spec.entry_point, disable_env_checker=spec.disable_env_checker)


def _option_names(adapter: type[CrossViewEnv]) -> set[str]:
    """Return the constructor's options, with those that it passes up to its base classes."""
    names: set[str] = set()
    for base in adapter.__mro__:
        parameters = inspect.signature(base).parameters.values()
        own = base is adapter
        names |= {
            each.name
            for each in parameters
            if each.kind is each.KEYWORD_ONLY or (own and each.kind is each.POSITIONAL_OR_KEYWORD)
        }
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    return names
