"""Fine-tunes ROCKET-2 on a game's reward, held near its start, as ROCKET-3 does."""

from policies.ppo.settings import PPOSettings
from policies.ppo.train import train_ppo

__all__ = ["PPOSettings", "train_ppo"]
