"""One line of a BASALT ``.jsonl``: its fields, and the way to and from an action."""

from __future__ import annotations

import json
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FiniteFloat, model_validator

from envwrappers.actions import BUTTONS, HOTBAR, Action
from envwrappers.demos.keys import KEYS, MOUSE_BUTTONS, button_of, mouse_button_numbers

#: The mouse sensitivity of OpenAI's recorder, from VPT's run_inverse_dynamics_model.py.
DEGREES_PER_COUNT = 360 / 2400
#: The recorder's pointer positions are in a window of this size, whatever the video's.
WINDOW_WIDTH, WINDOW_HEIGHT = 1280, 720

# The recorder's fields that we do not use. Any other, beside a missing input, may hold that input.
_UNUSED_FIELDS = {
    *("scaledX", "scaledY", "dwheel", "newKeys", "chars", "isGuiInventory", "yaw", "pitch"),
    *("inventory", "serverTick", "serverTickDurationMs"),
}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it is a boolean, where a number is due")
    return value


def _known_key(key: str) -> str:
    button_of(key)
    return key


_Whole = Annotated[int, BeforeValidator(_not_boolean)]
# Far past any real move, and still finite once it is scaled or made float32.
_Number = Annotated[float, Field(ge=-1e30, le=1e30), BeforeValidator(_not_boolean)]
_Buttons = Annotated[
    tuple[_Whole, ...], Field(fail_fast=True), BeforeValidator(mouse_button_numbers)
]


class _Fields(BaseModel):
    """An absent input counts as idle, unless a field that we do not know may stand for it."""

    inputs: ClassVar[tuple[str, ...]]

    @model_validator(mode="before")
    @classmethod
    def _refuse_stand_ins(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (absent := [x for x in cls.inputs if x not in fields]):
            known = {field.alias or name for name, field in cls.model_fields.items()}
            if unknown := fields.keys() - known - _UNUSED_FIELDS:
                raise ValueError(f"it has no {absent[0]}, and {min(unknown)[:40]!r} is unknown")
            if absent[:2] == ["dx", "dy"] and "x" in fields:
                raise ValueError("it has a position, but not the motion: dx and dy")
        return fields


class Mouse(_Fields):
    inputs = ("dx", "dy", "buttons")

    x: _Number = WINDOW_WIDTH / 2
    y: _Number = WINDOW_HEIGHT / 2
    dx: _Number = 0.0
    dy: _Number = 0.0
    buttons: _Buttons = ()
    new_buttons: _Buttons = Field(default=(), alias="newButtons")


class Keyboard(_Fields):
    inputs = ("keys",)

    keys: Annotated[
        tuple[Annotated[str, AfterValidator(_known_key)], ...], Field(fail_fast=True)
    ] = ()


class Line(_Fields):
    """The fields that we use. ``exact_camera`` is in our own recordings only, and marks them."""

    inputs = ("mouse", "keyboard")

    mouse: Mouse | None = None
    keyboard: Keyboard | None = None
    hotbar: Annotated[_Whole, Field(ge=0, lt=len(HOTBAR))] | None = None
    tick: _Whole | None = None
    gui_open: bool | None = Field(default=None, alias="isGuiOpen")
    time_ms: _Number | None = Field(default=None, alias="milli")
    exact_camera: tuple[FiniteFloat, FiniteFloat] | None = Field(
        default=None, alias="crossviewCamera"
    )
    # Contractors' files only. Their reader checks them, so that a fault there costs no action.
    xpos: Any = None
    ypos: Any = None
    zpos: Any = None
    stats: Any = None

    def action(self) -> Action:
        """Return what this line alone says, with no repair."""
        mouse = self.mouse or Mouse()
        held = {button_of(key) for key in (self.keyboard.keys if self.keyboard else ())}
        held |= {MOUSE_BUTTONS.get(number) for number in mouse.buttons}
        counts = np.array([mouse.dy, mouse.dx])
        camera = counts * DEGREES_PER_COUNT
        if self.exact_camera is not None:
            exact = np.array(self.exact_camera)
            if np.allclose(exact, camera):  # Otherwise someone has edited dx or dy, and means it.
                camera = exact
        return {**{name: int(name in held) for name in BUTTONS}, "camera": camera}


class LineWriter:
    """Turns an episode's whole actions into lines from which VPT's loader gets the same buttons."""

    def __init__(self) -> None:
        self._tick = 0
        self._slot = 0
        self._keys: list[str] = []
        # That loader takes a new attack on the first line for a stuck button, and removes it.
        self._buttons = [0]

    def line(self, action: Action) -> str:
        keys = [key for key, name in KEYS.items() if action[name]]
        buttons = [number for number, name in MOUSE_BUTTONS.items() if action[name]]
        self._slot = next((slot for slot, name in enumerate(HOTBAR) if action[name]), self._slot)
        pitch, yaw = action["camera"].tolist()
        record = {
            "mouse": {
                **{"x": WINDOW_WIDTH / 2, "y": WINDOW_HEIGHT / 2},
                **{"dx": yaw / DEGREES_PER_COUNT, "dy": pitch / DEGREES_PER_COUNT},
                **{"scaledX": 0.0, "scaledY": 0.0, "dwheel": 0.0, "buttons": buttons},
                "newButtons": [number for number in buttons if number not in self._buttons],
            },
            "keyboard": {
                "keys": keys,
                "newKeys": [key for key in keys if key not in self._keys],
                "chars": "",
            },
            "hotbar": self._slot,
            "tick": self._tick,
            "isGuiOpen": False,  # A live frame already shows its cursor.
            "crossviewCamera": [pitch, yaw],  # Counts do not convert back to the last bit.
        }
        self._tick, self._keys, self._buttons = self._tick + 1, keys, buttons
        return json.dumps(record) + "\n"
