"""``crossview mappings``: how each key reaches each engine."""

from __future__ import annotations

from collections.abc import Iterator

import tyro
from rich.console import Console
from rich.markdown import Markdown

from envwrappers.mapping import ActionMapping
from envwrappers.registry import EngineEntry, engines, find_engine

_INTRODUCTION = """# Action mappings

Made from the adapters' data by `crossview mappings --markdown`. `calibrated` is the default and
keeps camera degrees true. `paper` follows ROCKET-2's Table 1.
"""


def mappings(engine: tyro.conf.Positional[str | None] = None, markdown: bool = False) -> None:
    """Print each key as exact, approximate or dropped, the camera's resolution and a step's length.

    Args:
        engine: Print only this one.
        markdown: Print Markdown source.
    """
    entries = [find_engine(engine)] if engine else engines().values()
    text = "\n".join([_INTRODUCTION, *(line for entry in entries for line in _section(entry))])
    if markdown:
        print(text, end="")
    else:
        Console().print(Markdown(text))


def _section(entry: EngineEntry) -> Iterator[str]:
    yield f"## {entry.id}\n"
    known = entry.load().mappings
    for name, mapping in known.items():
        yield f"### `{name}`\n"
        yield from _details(mapping, None if name == "calibrated" else known["calibrated"])


def _details(mapping: ActionMapping, default: ActionMapping | None) -> Iterator[str]:
    """Describe a mapping, or only how it differs from the default."""
    rows = [row for row in mapping.rows() if default is None or row not in default.rows()]
    if default is not None:
        yield "As `calibrated`, except:\n" if rows else "The keys are those of `calibrated`.\n"
    if rows:
        yield "| Control | Engine input | Fidelity | Note |\n| --- | --- | --- | --- |"
    for controls, binding in rows:
        keys, native = (", ".join(f"`{name}`" for name in x) for x in (controls, binding.native))
        yield f"| {keys} | {native} | {binding.fidelity} | {binding.note} |"
    gap = "\n" if rows else ""
    yield f"{gap}Camera resolution: {mapping.camera_resolution}. Step: {mapping.step_length}.\n"
