"""The policy that a GAIL run gives."""

from __future__ import annotations

from policies.tuning.policy import TunedPolicy

POLICY_NAME = "gail"


class GAILPolicy(TunedPolicy):
    """A frozen VPT whose head has been trained by GAIL. It needs no discriminator to play."""

    policy_name = POLICY_NAME
