"""The policy that a BC run gives."""

from __future__ import annotations

from policies.tuning.policy import TunedPolicy

POLICY_NAME = "bc"


class BCPolicy(TunedPolicy):
    """A VPT that has been fine-tuned to clone demonstrations."""

    policy_name = POLICY_NAME
