"""Judges that watch the frames, for tasks whose engine cannot say how an episode went."""

from benchmarks.judges.cave import CaveClassifier
from benchmarks.judges.cave_frames import LabelledFrames
from benchmarks.judges.cave_judge import CaveJudge
from benchmarks.judges.cave_training import CaveSettings, train_cave_classifier
from benchmarks.judges.mineclip_judge import CREATIVE_PROMPTS, MineCLIPJudge
from policies.mineclip import MineCLIP

__all__ = [
    "CREATIVE_PROMPTS",
    "CaveClassifier",
    "CaveJudge",
    "CaveSettings",
    "LabelledFrames",
    "MineCLIP",
    "MineCLIPJudge",
    "train_cave_classifier",
]
