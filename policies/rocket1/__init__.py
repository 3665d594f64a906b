"""ROCKET-1: act on the object that a mask marks in the current frame."""

from policies.rocket1.loading import is_release
from policies.rocket1.network import Rocket1Network
from policies.rocket1.policy import Rocket1Inference, Rocket1Policy
from policies.rocket1.settings import Rocket1Settings

__all__ = ["Rocket1Inference", "Rocket1Network", "Rocket1Policy", "Rocket1Settings", "is_release"]

POLICY_CLASS = Rocket1Policy
