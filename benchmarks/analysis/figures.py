"""The ROCKET-2 paper's Figures 6, 8 and 9, in Doom, each as one call."""

from benchmarks.experiments.analyses.figures import (
    attention_figure,
    other_episode_figure,
    paths_figure,
)

__all__ = ["attention_figure", "other_episode_figure", "paths_figure"]
