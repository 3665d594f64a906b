"""The common action as Minetest's keys. ``minetest.conf`` makes them Minecraft's."""

from envwrappers.desktop.controls import BINDINGS, STEP_LENGTH
from envwrappers.mapping import ActionMapping, Binding, dropped

_BINDINGS = {
    **BINDINGS,
    "sprint": Binding(("Control_L",), "approximate", "the fast key, set to 5.6 nodes a second"),
    "ESC": dropped("it would open the menu that quits the game"),
    "pickItem": dropped("no counterpart"),
    "swapHands": dropped("no counterpart"),
    "pitch": Binding(("pointer y",), "exact", "stops at 89.5 degrees"),
    "yaw": Binding(("pointer x",), "exact"),
}
_CAMERA_RESOLUTION = "0.15 degrees, with the remainder carried"
MAPPINGS = {
    name: ActionMapping("Minetest", name, _BINDINGS, _CAMERA_RESOLUTION, STEP_LENGTH)
    for name in ("calibrated", "paper")
}
