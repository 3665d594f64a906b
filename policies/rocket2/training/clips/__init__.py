"""Trains any ROCKET-2 on folders of clips with masks."""

from policies.rocket2.training.clips.run import train_on_clips
from policies.rocket2.training.clips.settings import ClipSettings

__all__ = ["ClipSettings", "train_on_clips"]
