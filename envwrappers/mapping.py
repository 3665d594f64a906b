"""How the common action reaches an engine, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from envwrappers.actions import BUTTONS

CONTROLS = (*BUTTONS, "pitch", "yaw")


@dataclass(frozen=True)
class Binding:
    """The engine's inputs that one button or camera axis drives."""

    native: tuple[str, ...]
    fidelity: Literal["exact", "approximate", "dropped"]
    note: str = ""


def dropped(note: str) -> Binding:
    """Return the binding of a control that the engine never receives."""
    return Binding((), "dropped", note)


@dataclass(frozen=True)
class ActionMapping:
    """A binding for every control, so that none disappears silently."""

    engine: str
    name: str
    bindings: Mapping[str, Binding]

    def __post_init__(self) -> None:
        if mismatch := set(CONTROLS) ^ self.bindings.keys():
            raise ValueError(f"Mapping {self.name!r} lacks or invents {sorted(mismatch)}.")

    def to_dict(self) -> dict[str, Any]:
        """Return the mapping as plain data, for a run's record."""
        return asdict(self)

    def to_markdown(self) -> str:
        """Return the table that the docs show."""
        rows = [f"| Control | {self.engine} input | Fidelity | Note |", "| --- | --- | --- | --- |"]
        for control in CONTROLS:
            binding = self.bindings[control]
            native = ", ".join(f"`{name}`" for name in binding.native)
            rows.append(f"| `{control}` | {native} | {binding.fidelity} | {binding.note} |")
        return "\n".join(rows)
