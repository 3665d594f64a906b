"""Judges that watch the frames, for tasks whose engine cannot say how an episode went."""

from benchmarks.judges.cave import CaveClassifier
from benchmarks.judges.cave_judge import CaveJudge
from benchmarks.judges.mineclip import MineCLIP
from benchmarks.judges.mineclip_judge import CREATIVE_PROMPTS, MineCLIPJudge

__all__ = ["CREATIVE_PROMPTS", "CaveClassifier", "CaveJudge", "MineCLIP", "MineCLIPJudge"]
