"""The common action as MineStudio's: MineRL 1.0's, less three keys."""

from envwrappers.mapping import ActionMapping, dropped
from envwrappers.minerl.controls import CAMERA_RESOLUTION, IDENTITY, STEP_LENGTH

_BINDINGS = {**IDENTITY, **{key: dropped("no counterpart") for key in ("ESC", "drop", "swapHands")}}
MAPPINGS = {
    name: ActionMapping("MineStudio", name, _BINDINGS, CAMERA_RESOLUTION, STEP_LENGTH)
    for name in ("calibrated", "paper")
}
