"""Trains any ROCKET-2 on folders of clips with masks."""

from policies.rocket2.training.clips.settings import ClipSettings
from policies.rocket2.training.clips.train import train_on_clips

__all__ = ["ClipSettings", "train_on_clips"]
