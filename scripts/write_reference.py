"""Rewrites docs/reference.md from the code: flags, engines' arguments, tasks and key mappings."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import inspect
import io
import itertools
import textwrap
import typing
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import tyro

from crossview import cli
from envwrappers import CrossViewEnv
from envwrappers.bridge import BridgedEnv
from envwrappers.doom.configs import stock_scenarios
from envwrappers.mapping import CONTROLS, Binding
from envwrappers.registry import engines

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/reference.md"

_LINE_WIDTH = 120
_NO_DEFAULT = inspect.Parameter.empty


class Parser(NamedTuple):
    """The function or dataclass that a command gives to tyro, and the arguments left for it."""

    target: Callable[..., Any]
    arguments: list[str]


class _Reached(BaseException):
    """Stops a command at its parser, past its own handlers of errors."""


def parser_of(words: Sequence[str]) -> Parser:
    """Follow ``crossview ...`` or ``python benchmarks/NAME.py ...`` as far as its parser."""

    def stop(target: Callable[..., Any], *, args: Sequence[str], **_: Any) -> None:
        raise _Reached(Parser(target, list(args)))

    main, arguments = cli.main, list(words[1:])
    if words[0] != "crossview":
        module = arguments.pop(0).removesuffix(".py").replace("/", ".")
        main = importlib.import_module(module).main
        if "arguments" not in inspect.signature(main).parameters:  # Its own are the flags.
            return Parser(main, arguments)
    with mock.patch.object(tyro, "cli", stop), contextlib.redirect_stdout(io.StringIO()):
        try:
            main(arguments)
        except _Reached as reached:
            return reached.args[0]
    raise ValueError(f"{' '.join(words)} parses no flags.")


def _commands(words: list[str], commands: Mapping[str, cli.Command]) -> Iterator[list[str]]:
    for name, command in commands.items():
        if isinstance(command.target, str):
            yield [*words, name]
        else:
            yield from _commands([*words, name], command.target)
        if command.target_with_folders:
            yield [*words, name, "FOLDER"]
        if command.target_with_game:
            yield [*words, name, "--scenario", "LEVEL"]


def _scripts() -> Iterator[list[str]]:
    for file in sorted(ROOT.glob("benchmarks/*.py")):
        is_command = file.stem in ("overview", "interaction12")  # These are crossview benchmark.
        if '__name__ == "__main__"' in file.read_text("utf-8") and not is_command:
            yield ["python", f"benchmarks/{file.name}"]


def _flags(target: Any, prefix: str = "", defaults: Any = None) -> Iterator[tuple[str, Any]]:
    """Yield each flag's text, and the function or class that declares it with that default."""
    hints = typing.get_type_hints(target, include_extras=True)
    for name, parameter in inspect.signature(target).parameters.items():
        is_marked = typing.get_origin(hints[name]) is typing.Annotated
        kind, *marks = typing.get_args(hints[name]) if is_marked else (hints[name],)
        flag = prefix + name.replace("_", "-")
        default = getattr(defaults, name, parameter.default)
        if dataclasses.is_dataclass(kind):
            inner_prefix = "" if tyro.conf.OmitArgPrefixes in marks else f"{flag}."
            yield from _flags(kind, inner_prefix, default)
        elif tyro.conf.Positional in marks:
            yield f"`{name.upper()}`", target
        elif tyro.conf.Suppress not in marks:
            yield _flag_text(flag, default), target if default == parameter.default else None


def _flag_text(flag: str, default: Any) -> str:
    if default is _NO_DEFAULT:
        return f"`--{flag}` (required)"
    if default is True:
        return f"`--no-{flag}`"
    values = default if isinstance(default, tuple) else (default,)
    is_this_machines = isinstance(default, Path) and default.is_absolute()
    if default is None or default is False or len(values) > 4 or is_this_machines:
        values = ()
    return f"`{' '.join([f'--{flag}', *map(str, values)])}`"


def _place(part: str) -> tuple[int, str]:
    """Put positional arguments first, then the flags by name, and then the shared groups."""
    return (1, part) if part.startswith("`--") else (2 if part.startswith("*") else 0, "")


def _command_lines() -> Iterator[str]:
    lines = [*_commands(["crossview"], cli.COMMANDS), *_scripts()]
    flags = {" ".join(x): list(_flags(parser_of([*x, "--help"]).target)) for x in lines}
    uses = Counter(owner for found in flags.values() for owner in {owner for _, owner in found})
    shared: dict[str, list[str]] = {}
    yield "## Commands\n"
    yield "Each flag stands with its default, where that is short. `--help` explains them all.\n"
    for command, found in flags.items():
        parts = []
        for owner, group in itertools.groupby(found, key=lambda flag: flag[1]):
            texts = [text for text, _ in group]
            if owner and uses[owner] > 1 and len(texts) > 2:
                known = shared.setdefault(owner.__name__, [])
                known += [text for text in texts if text not in known]
                texts = [f"*{owner.__name__}*"]
            parts += [text for text in texts if text not in parts]
        yield _item(f"**{command}**", sorted(parts, key=_place))
    yield "\nThe names in italics stand for these:\n"
    yield from (_item(f"*{name}*", texts) for name, texts in shared.items())


def _arguments(adapter: type, known: Iterable[str] = ()) -> list[str]:
    return [
        f"`{x.name}`" if x.default in (None, _NO_DEFAULT) else f"`{x.name}={x.default!r}`"
        for x in inspect.signature(adapter).parameters.values()
        if x.kind is not x.VAR_KEYWORD and x.name not in known
    ]


def _engine_lines(adapters: Mapping[str, type[CrossViewEnv]]) -> Iterator[str]:
    common = inspect.signature(CrossViewEnv).parameters
    yield "\n## Engine arguments\n"
    yield "These go to `gym.make` or `--env-options`. Each class's docstring explains its own.\n"
    yield _item("Every id", _arguments(CrossViewEnv))
    yield _item("Behind the bridge", _arguments(BridgedEnv, [*common, "driver_settings"]))
    for name, adapter in adapters.items():
        title = f"**{name}** (`{adapter.__module__}.{adapter.__name__}`)"
        yield _item(title, _arguments(adapter, common))
    yield "\n## Tasks\n"
    for name, adapter in adapters.items():
        if tasks := (*adapter.interaction_tasks, *adapter.other_tasks):
            yield _item(f"**{name}**", map(_code, tasks))
    yield _item("Doom's stock scenarios", map(_code, stock_scenarios()))


def _mapping_lines(adapters: Mapping[str, type[CrossViewEnv]]) -> Iterator[str]:
    yield "\n## Key mappings\n"
    yield "`calibrated`, the default, keeps camera degrees true. `paper` is ROCKET-2's Table 1."
    yield "A control that is not named here is exact. `crossview mappings ENGINE` prints them all."
    for engine, adapter in adapters.items():
        default = adapter.mappings["calibrated"]
        inexact = {x: y for x, y in default.bindings.items() if y.fidelity != "exact"}
        yield f"\n### {engine}\n"
        yield f"Step: {default.step_length}. Camera: {default.camera_resolution}.\n"
        yield from _bindings(inexact)
        for name, other in adapter.mappings.items():
            changed = {x: y for x, y in other.bindings.items() if y != default.bindings[x]}
            yield from _bindings(changed, f"Under `{name}`, ")


def _bindings(bindings: Mapping[str, Binding], opening: str = "") -> Iterator[str]:
    alike: dict[tuple[str, str], list[str]] = {}
    for control in (x for x in CONTROLS if x in bindings):
        binding, (group, _, slot) = bindings[control], control.partition(".")
        note = binding.note.replace(f"slot {slot}", "that slot") if slot else binding.note
        names = alike.setdefault((binding.fidelity, note), [])
        names += [] if group in names else [group]
    for (fidelity, note), names in alike.items():
        yield _item(f"{opening}{', '.join(map(_code, names))}", [f"{fidelity}; {note}".strip("; ")])


def _code(name: str) -> str:
    return f"`{name}`"


def _item(title: str, parts: Iterable[str]) -> str:
    unbroken = (part.replace(" ", "\0") if part.startswith("`") else part for part in parts)
    line = f"- {title}: {', '.join(unbroken)}"
    wrapped = textwrap.fill(line, _LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return wrapped.replace("\0", " ")


def reference() -> str:
    adapters = {x.id: x.load() for x in engines().values() if x.adapter.startswith("envwrappers.")}
    lines = (
        "# Reference\n",
        "`python scripts/write_reference.py` makes this page from the code.\n",
        *_command_lines(),
        *_engine_lines(adapters),
        *_mapping_lines(adapters),
    )
    return "\n".join(lines).replace("\n\n\n", "\n\n") + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
