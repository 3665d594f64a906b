"""One keyboard-and-mouse interface over 3D games. Importing this registers the Gymnasium ids."""

from envwrappers.actions import BUTTONS, noop_action
from envwrappers.base import CrossViewEnv
from envwrappers.conformance import check_adapter, check_task
from envwrappers.errors import EngineCrashed, EngineUnavailable, SceneSkipped
from envwrappers.goal_files import read_goal, read_mask
from envwrappers.goals import Goal, Interaction
from envwrappers.images import read_image
from envwrappers.own_task import Task
from envwrappers.plans import GoalOutcome, Plan, Subgoal
from envwrappers.registry import engines, make, register_engine, register_ids, register_task
from envwrappers.renewal import GoalNotFound, RenewGoal
from envwrappers.tasks import FIRST_EVALUATION_SEED, IMITATION5, INTERACTION12, VIEWPOINTS
from envwrappers.wrappers import (
    FlatView,
    VPTActions,
    from_flat_action,
    from_flat_observation,
    to_flat_action,
    to_flat_observation,
)

__all__ = [
    "BUTTONS",
    "FIRST_EVALUATION_SEED",
    "IMITATION5",
    "INTERACTION12",
    "VIEWPOINTS",
    "CrossViewEnv",
    "EngineCrashed",
    "EngineUnavailable",
    "FlatView",
    "Goal",
    "GoalNotFound",
    "GoalOutcome",
    "Interaction",
    "Plan",
    "RenewGoal",
    "SceneSkipped",
    "Subgoal",
    "Task",
    "VPTActions",
    "check_adapter",
    "check_task",
    "engines",
    "from_flat_action",
    "from_flat_observation",
    "make",
    "noop_action",
    "read_goal",
    "read_image",
    "read_mask",
    "register_engine",
    "register_task",
    "to_flat_action",
    "to_flat_observation",
]

register_ids()
