"""The released architectures at full size, with random weights. They are only good for timing."""

from __future__ import annotations

from policies.rocket1 import Rocket1Network, Rocket1Policy, Rocket1Settings
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import Rocket2Policy
from policies.rocket2.settings import Rocket2Settings


def rocket1_with_random_weights(device: str = "cpu") -> Rocket1Policy:
    return Rocket1Policy(Rocket1Network(Rocket1Settings()), device=device)


def rocket2_with_random_weights(device: str = "cpu") -> Rocket2Policy:
    return Rocket2Policy(Rocket2Network(Rocket2Settings()), device=device)
