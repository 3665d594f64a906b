"""The evaluator's public names: play any policy in any Gymnasium environment."""

from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import TAGS_KEY, SceneSkipped, Trial, evaluate

__all__ = ["TAGS_KEY", "Episode", "SceneSkipped", "Trial", "evaluate"]
