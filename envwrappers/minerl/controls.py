"""The common action as MineRL's. It is MineRL 1.0's own, so only other tasks lose keys."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from envwrappers.actions import BUTTONS, HOTBAR, Action
from envwrappers.mapping import ActionMapping, Binding, dropped

CAMERA_RESOLUTION = "degrees, sent unrounded"
STEP_LENGTH = "50 ms, one tick"
LEGACY = "0.4.4"

#: Every control under its own name.
IDENTITY = {
    **{key: Binding((key,), "exact") for key in BUTTONS},
    "pitch": Binding(("camera[0]",), "exact"),
    "yaw": Binding(("camera[1]",), "exact"),
}
_LEGACY = {
    **IDENTITY,
    **{
        key: Binding(("equip",), "approximate", f"the item that BASALT starts with in slot {slot}")
        for slot, key in enumerate(HOTBAR, 1)
    },
    **{key: dropped("no counterpart") for key in ("drop", "inventory", "pickItem", "swapHands")},
    "ESC": Binding(("done",), "approximate", "the adapter ends a BASALT episode, as 1.0 does"),
}
MAPPINGS = {
    name: ActionMapping("MineRL", name, bindings, CAMERA_RESOLUTION, STEP_LENGTH)
    for name, bindings in (("calibrated", IDENTITY), ("paper", IDENTITY), (LEGACY, _LEGACY))
}


def without(mapping: ActionMapping, controls: Collection[str], reason: str) -> ActionMapping:
    """Return the mapping with these controls dropped as well."""
    lost = {key: dropped(reason) for key in controls if mapping.bindings[key].native}
    return replace(mapping, bindings={**mapping.bindings, **lost})


def fitted_to_task(
    mapping: ActionMapping, action_keys: Collection[str], hotbar_items: Sequence[str], basalt: bool
) -> ActionMapping:
    """Return the mapping less the buttons that a task has no input for."""
    inputs = {*action_keys, "done"} if basalt else set(action_keys)
    lacking = [key for key in BUTTONS if not inputs.issuperset(mapping.bindings[key].native)]
    mapping = without(mapping, lacking, "this task has no such action")
    if mapping.name == LEGACY:
        mapping = without(mapping, HOTBAR[len(hotbar_items) :], "the slot starts empty")
    return mapping


def native_action(
    action: Action, mapping: ActionMapping, hotbar_items: Sequence[str] = ()
) -> dict[str, int | str | list[float]]:
    """Return the keys to set in the engine's neutral action.

    >>> from envwrappers import noop_action
    >>> sent = native_action({**noop_action(), "hotbar.2": 1}, MAPPINGS[LEGACY], ["axe", "dirt"])
    >>> sent["equip"], "hotbar.2" in sent
    ('dirt', False)
    """
    native: dict[str, int | str | list[float]] = {"camera": action["camera"].tolist()}
    for key in BUTTONS:
        inputs = mapping.bindings[key].native
        if inputs == (key,):
            native[key] = action[key]
        elif inputs == ("equip",) and action[key]:
            native["equip"] = hotbar_items[HOTBAR.index(key)]
    return native
