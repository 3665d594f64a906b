"""ROCKET-2: act on the object that a mask marks in any camera view."""

from policies.rocket2.policy import Inference, Rocket2Policy
from policies.rocket2.settings import PRESETS, Rocket2Settings

__all__ = ["PRESETS", "Inference", "Rocket2Policy", "Rocket2Settings"]

POLICY_CLASS = Rocket2Policy
