"""Trains the paper's network on a GPU, from scenes that many workers play meanwhile."""

from policies.rocket2.training.streaming.settings import StreamingSettings
from policies.rocket2.training.streaming.train import train_streaming

__all__ = ["StreamingSettings", "train_streaming"]
