"""The worlds that a general agent trains in. None of them is one that it is scored in as unseen."""

from envwrappers.doom.practice.worlds import HELD_BACK_MAPS, TRAINING_MAPS, practice_world

__all__ = ["HELD_BACK_MAPS", "TRAINING_MAPS", "practice_world"]
