"""ROCKET-2: act on the object that a mask marks in any camera view."""

from policies.rocket2.policy import Rocket2Policy
from policies.rocket2.settings import PRESETS, Rocket2Settings
from policies.rocket2.stepping import Inference

__all__ = ["PRESETS", "Inference", "Rocket2Policy", "Rocket2Settings"]

POLICY_CLASS = Rocket2Policy
