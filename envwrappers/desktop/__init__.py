"""Any game in an X11 window, through screen capture and synthetic keys and mouse."""

from envwrappers.desktop.controls import MAPPINGS
from envwrappers.desktop.env import DesktopEnv

__all__ = ["MAPPINGS", "DesktopEnv"]
