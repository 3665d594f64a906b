"""Goals from a click, a box or words: a pointer finds the object, and SAM 2 masks it."""

from policies.prompting.endpoint import EndpointError
from policies.prompting.marks import Marks, Pointer
from policies.prompting.molmo import MolmoPointer
from policies.prompting.owl import OwlPointer
from policies.prompting.planner import ChatPlanner
from policies.prompting.prompter import GoalPrompter, PromptSettings
from policies.prompting.segmenter import Segmenter

__all__ = [
    "ChatPlanner",
    "EndpointError",
    "GoalPrompter",
    "Marks",
    "MolmoPointer",
    "OwlPointer",
    "Pointer",
    "PromptSettings",
    "Segmenter",
]
