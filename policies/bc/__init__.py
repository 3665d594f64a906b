"""Behavioural cloning: VPT, fine-tuned on a folder of demonstrations."""

from policies.bc.policy import BCPolicy
from policies.bc.settings import BCSettings
from policies.bc.train import train_bc

__all__ = ["BCPolicy", "BCSettings", "train_bc"]

POLICY_CLASS = BCPolicy
