"""Generative adversarial imitation learning on VPT's latents."""

from policies.gail.policy import GAILPolicy
from policies.gail.settings import GAILSettings
from policies.gail.train import train_gail

__all__ = ["GAILPolicy", "GAILSettings", "train_gail"]

POLICY_CLASS = GAILPolicy
