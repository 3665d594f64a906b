"""VPT: the video pre-trained policy that S-BC searches with, and that BC and GAIL fine-tune."""

from policies.vpt.policy import VPTPolicy
from policies.vpt.settings import VPTSettings

__all__ = ["VPTPolicy", "VPTSettings"]

POLICY_CLASS = VPTPolicy
