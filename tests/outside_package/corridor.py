"""An outside package: an engine, a task in it, and a policy with its training."""

from dataclasses import asdict, dataclass, replace
from types import SimpleNamespace

import numpy as np
import torch

from envwrappers import CrossViewEnv, Goal, noop_action
from envwrappers.base import Frame
from envwrappers.mapping import CONTROLS, ActionMapping, Binding, dropped
from envwrappers.rollout import Rollout
from policies import Policy, checkpoints
from policies.training import Loss, NetworkTrainer, Schedule, describe_game, fit

BINDINGS = dict.fromkeys(CONTROLS, dropped("A corridor has no use for it."))
BINDINGS |= {key: Binding((key,), "exact") for key in ("forward", "back")}
DOOR_STEPS = 4


class CorridorEnv(CrossViewEnv):
    """The engine. Its own game is to walk to the door ahead, which lights the walls green."""

    mappings = {"calibrated": ActionMapping("Corridor", "calibrated", BINDINGS, "none", "a pace")}  # noqa: RUF012

    def __init__(self, *, step_limit=12, **options):
        super().__init__(step_limit=step_limit, **options)

    def make_teacher(self, decoy=False):
        return SimpleNamespace(reset=lambda seed: None, act=lambda obs: walk(self.door > 0))

    def _begin(self, seed, options):
        self.place, self.door = 0, DOOR_STEPS
        return self._frame()

    def _advance(self, action):
        self.place += action["forward"] - action["back"]
        return self._frame()

    def _stop(self):
        pass

    def _frame(self):
        pov = np.full((9, 16, 3), (0, 255, 0) if self.door > 0 else (255, 0, 0), np.uint8)
        return Frame(pov, terminated=self.place == self.door, success=self.place == self.door)


class EitherEnd(CorridorEnv):
    """The task. On odd seeds the door is behind, and walking to the other end loses."""

    def _begin(self, seed, options):
        self.place, self.door = 0, -DOOR_STEPS if seed % 2 else DOOR_STEPS
        frame = self._frame()
        return replace(frame, goal=Goal(frame.pov, np.ones((9, 16), np.uint8), "approach"))

    def _advance(self, action):
        frame, is_lost = super()._advance(action), self.place == -self.door
        return replace(frame, terminated=True, failure="wrong_end") if is_lost else frame


def walk(forward):
    return noop_action() | {"forward" if forward else "back": 1}


def colour_of(obs):
    return torch.tensor(obs["pov"][0, 0] / 255, dtype=torch.float32)


class Walker(Policy):
    """The policy. Untrained, it always walks back."""

    def __init__(self):
        self.network = torch.nn.Linear(3, 1, bias=False)
        torch.nn.init.zeros_(self.network.weight)

    @classmethod
    def load(cls, source):
        policy = cls()
        if source != "walker":
            file = checkpoints.locate(source) / checkpoints.WEIGHTS_FILE
            policy.network.load_state_dict(checkpoints.read_tensors(file))
        return policy

    def save(self, folder, **config):
        checkpoints.write_checkpoint(folder, "walker", config, self.network.state_dict())

    def reset(self, seed=None):
        pass

    def reset_rows(self, rows):
        pass

    def act_rows(self, observations, prev_actions=None):
        return [walk(self.network(colour_of(obs)).item() > 0) for obs in observations]


class Cloning(NetworkTrainer):
    def __init__(self, env, updates):
        self.env, self.policy, self.schedule = env, Walker(), Schedule(updates, updates)
        super().__init__(self.policy.network, [torch.optim.SGD(self.policy.network.parameters())])

    def batches(self, round):
        teacher = self.env.unwrapped.make_teacher()
        return (list(Rollout(self.env, seed).run(teacher.act)) for seed in round.updates)

    def losses(self, steps):
        logits = self.network(torch.stack([colour_of(step.seen) for step in steps]))
        wanted = torch.tensor([[float(step.action["forward"])] for step in steps])
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted)
        yield Loss(loss, {"loss": loss})

    def learning_rate(self, update):
        return 1.0

    def save_policy(self, folder, training):
        self.policy.save(folder, training=training)


@dataclass(frozen=True)
class Settings:
    updates: int = 10


def train(make_env, settings: Settings, out):
    """Clone the task's teacher."""
    with make_env() as env:
        return fit(Cloning(env, settings.updates), out, asdict(settings) | describe_game(env))
