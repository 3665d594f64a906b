"""Records and reads demonstrations in BASALT's format: an ``.mp4`` and a ``.jsonl``."""

from envwrappers.demos.annotations import Annotation
from envwrappers.demos.collection import record_episodes
from envwrappers.demos.demo import Demo
from envwrappers.demos.folders import find_demos
from envwrappers.demos.minari_export import export_minari
from envwrappers.demos.playback import Step
from envwrappers.demos.problems import DemoWarning, Problem
from envwrappers.demos.recorder import RecordDemos
from envwrappers.demos.repairs import read_actions
from envwrappers.demos.video import VideoWriter

__all__ = [
    "Annotation",
    "Demo",
    "DemoWarning",
    "Problem",
    "RecordDemos",
    "Step",
    "VideoWriter",
    "export_minari",
    "find_demos",
    "read_actions",
    "record_episodes",
]
