"""The names of keys and mouse buttons: Minecraft's, and those that other recorders write."""

from __future__ import annotations

import functools
import re
from typing import Any

from envwrappers.actions import BUTTONS, HOTBAR

MOUSE_BUTTONS = {0: "attack", 1: "use", 2: "pickItem"}

_PREFIX = "key.keyboard."
_MINECRAFT_KEYS = {
    **{"w": "forward", "s": "back", "a": "left", "d": "right", "space": "jump"},
    **{"left.shift": "sneak", "left.control": "sprint", "escape": "ESC"},
    **{"e": "inventory", "q": "drop", "f": "swapHands"},
    **{name[-1]: name for name in HOTBAR},
}
#: The button of each key, by its name in OpenAI's recorder.
KEYS = {_PREFIX + key: button for key, button in _MINECRAFT_KEYS.items()}


def _bare(name: str) -> str:
    """Return what is left of a name without its library's prefix, case and punctuation.

    >>> {_bare(name) for name in ("key.keyboard.w", "W", "'w'", "KeyW", "KEY_W", "K_w")}
    {'w'}
    """
    name = re.sub(r"^(key\.keyboard\.|key(?!pad)|k_|digit)", "", name.lower())
    return "space" if name == " " else re.sub(r"[\s._'-]", "", name) or name


_BUTTON_OF_NAME = {
    **{_bare(key): button for key, button in KEYS.items()},
    **dict.fromkeys(("shift", "shiftl", "lshift", "shiftleft"), "sneak"),
    **dict.fromkeys(("ctrl", "ctrll", "lctrl", "leftctrl", "control", "controlleft"), "sprint"),
    # "left" and "right" could as well be the arrow keys.
    **{_bare(button): button for button in BUTTONS if button not in ("left", "right")},
}
_KEY_WITHOUT_ACTION = re.compile(
    r".|f\d+|(keypad|numpad|scancode|world).*|right(shift|control|ctrl|bracket)|leftbracket"
    r"|(shift|ctrl|control)r(ight)?|(left|right|l|r)?(alt|win|cmd|meta)(l|r|gr|left|right)?"
    r"|tab|enter|return|backspace|delete|insert|home|end|page(up|down)|(caps|num|scroll)lock"
    r"|pause|printscreen|menu|unknown|apostrophe|(back)?slash|comma|equal|graveaccent|minus"
    r"|period|semicolon"
)
_ARROW_KEYS = {_PREFIX + name for name in ("up", "down", "left", "right")}
_NUMBER_OF_MOUSE_BUTTON = {"left": 0, "right": 1, "middle": 2}


@functools.lru_cache(maxsize=256)
def button_of(key: str) -> str | None:
    """Return a key's button, or ``None`` if it has none. An unknown name raises ``ValueError``."""
    if button := _BUTTON_OF_NAME.get(bare := _bare(key)):
        return button
    if key in _ARROW_KEYS or _KEY_WITHOUT_ACTION.fullmatch(bare):
        return None
    raise ValueError(f"the key {key[:40]!r} is unknown; keys have names such as {_PREFIX}w")


def mouse_button_numbers(held: Any) -> Any:
    """Return a list of names, or of a flag for each button, as a list of numbers.

    >>> mouse_button_numbers(["Button.right", 2]), mouse_button_numbers([True, False, False])
    ([1, 2], [0])
    """
    if not isinstance(held, list) or not held:
        return held
    # No button is held twice, so three zeros and ones are flags.
    if all(each in (0, 1) for each in held) and (len(held) > 2 or isinstance(held[0], bool)):
        if len(held) > 2 and any(held[1:]):
            raise ValueError(
                "flags do not tell the right button from the middle one; list the numbers of "
                "the held buttons: 0 left, 1 right, 2 middle"
            )
        return [number for number, is_held in enumerate(held) if is_held]
    return [
        _NUMBER_OF_MOUSE_BUTTON.get(each.lower().rpartition(".")[2], each)
        if isinstance(each, str)
        else each
        for each in held
    ]
