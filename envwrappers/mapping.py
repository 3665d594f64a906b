"""How the common action reaches an engine, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from envwrappers.actions import BUTTONS, Action, complete_action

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
    """A binding for every control, so that none disappears silently.

    Attributes:
        camera_resolution: the smallest turn that the engine makes, in words.
        step_length: what one step is in the engine, in words.
    """

    engine: str
    name: str
    bindings: Mapping[str, Binding]
    camera_resolution: str
    step_length: str

    def __post_init__(self) -> None:
        if mismatch := set(CONTROLS) ^ self.bindings.keys():
            raise ValueError(f"Mapping {self.name!r} lacks or invents {sorted(mismatch)}.")

    def carried_out(self, action: Action) -> Action:
        """Return an action less what is dropped: a policy's true ``prev_action``."""
        kept = {name: binding.fidelity != "dropped" for name, binding in self.bindings.items()}
        action = complete_action(action)
        camera = action["camera"] * (kept["pitch"], kept["yaw"])
        return {**{name: action[name] * kept[name] for name in BUTTONS}, "camera": camera}

    def to_dict(self) -> dict[str, Any]:
        """Return the mapping as plain data, for a run's record."""
        return asdict(self)

    def rows(self) -> list[tuple[list[str], Binding]]:
        """Return each binding with the controls that have it, joining alike dropped ones."""
        grouped: dict[Binding, list[str]] = {}
        for control in CONTROLS:
            grouped.setdefault(self.bindings[control], []).append(control)
        return [(controls, binding) for binding, controls in grouped.items()]
