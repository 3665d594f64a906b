"""STEVE-1: VPT, told what to do by a MineCLIP embedding of a text or a video."""

from policies.steve1.loading import is_release
from policies.steve1.policy import Steve1Policy

__all__ = ["Steve1Policy", "is_release"]

POLICY_CLASS = Steve1Policy
