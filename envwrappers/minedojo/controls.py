"""The common action as MineDojo's keyboard-and-mouse dict: MineRL 1.0's, less three keys."""

from envwrappers.mapping import ActionMapping, dropped
from envwrappers.minerl.controls import IDENTITY

_MISSING_KEYS = ("ESC", "inventory", "swapHands")
_BINDINGS = {**IDENTITY, **{key: dropped("MineDojo has no such key") for key in _MISSING_KEYS}}
MAPPINGS = {
    name: ActionMapping("MineDojo", name, _BINDINGS, "continuous", "50 ms, as one tick")
    for name in ("calibrated", "paper")
}
