"""GROOT-1: act so as to do what a reference video shows."""

from policies.groot.loading import is_release
from policies.groot.policy import GrootPolicy
from policies.groot.settings import GrootSettings

__all__ = ["GrootPolicy", "GrootSettings", "is_release"]

POLICY_CLASS = GrootPolicy
