"""The flags that have a policy play after each round of its training."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import fmean

from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.scores import score
from benchmarks.core.settings import require_at_least
from crossview.playing import Game
from envwrappers.tasks import seed_range
from policies import Policy

# Not the benchmarks' default seeds, so that picking the best round does not flatter their scores.
_FIRST_SEED = 9_000_000


@dataclass(frozen=True)
class RoundEvaluation:
    eval_tasks: tuple[str, ...] = ()
    """Play these tasks after each round, and log the success rates."""
    eval_episodes: int = 8
    """Episodes of each task, on the same evaluation seeds each time."""
    eval_env: str = "doom"
    """The engine of those tasks, as crossview doctor lists it."""
    eval_step_limit: int | None = None
    """End each episode after this many steps, in place of the task's own limit."""

    def check(self) -> None:
        """Fail now on a mistake that would otherwise cost the first round."""
        require_at_least(self, eval_episodes=1, eval_step_limit=1)
        for task in self.eval_tasks:
            self._game(task).make().close()

    def play(self, policy: Policy) -> dict[str, float]:
        """Return each task's success rate and their mean, or its return where nothing judges."""
        seeds = seed_range(_FIRST_SEED, self.eval_episodes)
        rates, returns = {}, {}
        for task in self.eval_tasks:
            trial = Trial("learner", task, self._game(task).make, lambda _: policy, seeds)
            result = score(evaluate([trial]))
            if result.rate is not None:
                rates[f"success_{task}"] = result.rate
            elif result.mean_return is not None:
                returns[f"return_{task}"] = result.mean_return
        return ({"success": fmean(rates.values())} if rates else {}) | rates | returns

    def _game(self, task: str) -> Game:
        return Game(self.eval_env, task, step_limit=self.eval_step_limit)
