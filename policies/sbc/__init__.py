"""Search-based behavioural cloning. ``follower`` holds the paper's method."""

from policies.sbc.follower import TraceStep
from policies.sbc.policy import SBCPolicy
from policies.sbc.search import LatentIndex
from policies.sbc.settings import SBCSettings, Thresholds

POLICY_CLASS = SBCPolicy

__all__ = ["LatentIndex", "SBCPolicy", "SBCSettings", "Thresholds", "TraceStep"]
