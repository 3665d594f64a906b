"""Runs policies that have seen only Doom in another game, beside the controls."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import torch
import tyro

import policies
from benchmarks.core.flags import require_at_least, require_known_tasks
from benchmarks.core.mask_only import MINETEST_BODY, MaskOnlyScript
from benchmarks.core.players import model_identity, network_options, player_identity
from benchmarks.core.prompted import note_searches, search_section, with_goals_from_words
from benchmarks.core.resumable import run_command
from benchmarks.core.scores import score
from benchmarks.core.sections import Section, Table
from benchmarks.evaluator import Episode, Trial, evaluate
from benchmarks.experiments.analyses.estimates import rate
from benchmarks.report import Report
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.base import Agent
from envwrappers.goals import Interaction, as_interaction
from envwrappers.registry import find_engine
from envwrappers.runtime.identity import identity_of
from envwrappers.runtime.workers import Pinned
from envwrappers.tasks import seed_range
from envwrappers.workers import Workers
from policies.fast.precision import Precision
from policies.prompting import PromptSettings
from policies.prompting.marks import checked_text

_GAMES = {"minetest": "Minetest", "dmlab": "DeepMind Lab", "unreal": "Unreal"}
_TASK_ARGUMENTS = {"minetest": "task", "dmlab": "level", "unreal": "zoo_id"}
_DEFAULT_TASK = "default"
_MINETEST_CAVEAT = (
    "These are crossview's own tasks, played in real time in Minetest, where a policy that needs "
    "more than 50 ms a step sees fewer frames. The shipped dino saw no Minetest frame or art, but "
    "its varied Doom scenes were designed with these tasks in view. It differs from nano in that "
    "training as well as in its backbone, so the gap between them does not measure DINO."
)
_WORDS_CAVEAT = (
    "The engine has no goals, so a pointer and SAM 2 make them from words, and their misses count "
    "against the policy. DeepMind Lab has no rule for success, only a reward."
)


@dataclass(frozen=True)
class Settings:
    """Run policies in a game that they were not trained in. Give --out again to resume."""

    policy: tuple[str, ...] = ("dino", "nano")
    """Shipped names, checkpoints or hub ids. The first is also played with the decoy mask."""
    env: Literal["minetest", "dmlab", "unreal"] = "minetest"
    """The engine."""
    task: tuple[str, ...] = ()
    """Minetest's tasks, all by default; or levels of DeepMind Lab; or UnrealZoo ids."""
    viewpoint: Literal["first", "side"] = "side"
    """Where Minetest's goals are drawn from."""
    episodes: int = 32
    """Episodes of each task in each condition."""
    seed: int = FIRST_EVALUATION_SEED
    """The first episode's seed. Those from 1000000 up are kept for evaluation."""
    out: Path | None = None
    """The folder for the episodes and the report; a new one under runs/ by default."""
    controls: bool = True
    """Also run random play and, in Minetest, the decoy mask and the mask-only script."""
    step_limit: int | None = None
    """Steps in an episode, in place of each task's own limit."""
    mapping: Literal["calibrated", "paper"] = "calibrated"
    """How actions reach the engine."""
    device: str = "cpu"
    """Where the networks run."""
    precision: Precision = "float32"
    """The networks' precision."""
    python: str | None = None
    """DeepMind Lab's or Unreal's interpreter, in place of the remembered one."""
    text: str | None = None
    """In DeepMind Lab and Unreal, the object in words, such as "the apple"."""
    interaction: str = "approach"
    """What to do to that object."""
    renew_every: int = 30
    """The steps between searches for it."""
    prompting: tyro.conf.OmitArgPrefixes[PromptSettings] = PromptSettings()
    workers: int | None = None
    """Processes that play episodes; one by default. A game in real time needs cores of its own."""
    ray: str | None = None
    """Run the workers on the Ray cluster at this HOST:PORT, or auto; by default all that fit."""

    def __post_init__(self) -> None:
        require_at_least(self, episodes=1, seed=0, renew_every=1, workers=1)
        if not (self.policy or self.controls):
            raise ValueError("There is nothing to run: name a policy, or keep the controls.")
        if self.env == "minetest":
            require_known_tasks(self.env, self.task, find_engine(self.env).load().interaction_tasks)
            names = ("python", "text", "interaction", "renew_every")
            unused = [name for name in names if getattr(self, name) != getattr(Settings, name)]
            if unused := unused + self.prompting.changed():
                raise ValueError(f"Minetest has no use for --{unused[0].replace('_', '-')}.")
        elif self.text is None:
            raise ValueError(f"{_GAMES[self.env]} has no goals, so name the object with --text.")
        elif self.viewpoint != Settings.viewpoint:
            raise ValueError(f"{_GAMES[self.env]} has no use for --viewpoint.")
        elif as_interaction(self.interaction) is Interaction.NONE:
            raise ValueError("A marked object needs an interaction other than none.")
        else:
            checked_text(self.text)

    @property
    def tasks(self) -> tuple[str, ...]:
        known = find_engine(self.env).load().interaction_tasks
        return tuple(dict.fromkeys(self.task)) or known or (_DEFAULT_TASK,)


@dataclass(frozen=True)
class _Condition:
    """``player`` is a policy's source, or the name of a control that has no weights."""

    meaning: str
    player: str
    sha256: str | None = None
    identity: str | None = None
    policy: Pinned[policies.Policy] | None = None
    is_blind: bool = False
    decoy: bool = False


def run(settings: Settings, out: Path) -> Report:
    """Play the episodes that the folder lacks, and return the report of all."""
    conditions, has_words = _conditions(settings), settings.text is not None
    record = {name: value for name, value in asdict(settings).items() if name != "out"}
    # These choose episodes, and change none.
    choices = ("policy", "task", "episodes", "seed", "controls", "workers", "ray")
    rules = {name: value for name, value in record.items() if name not in choices}
    rules["models"] = [*map(model_identity, (settings.prompting.segmenter, settings.prompting.owl))]
    make_envs = {
        (task, prompted): functools.partial(_make_env, settings, task, prompted)
        for task in settings.tasks
        for prompted in {has_words and not each.is_blind for each in conditions.values()}
    }
    for make_env in make_envs.values():  # Whatever is wrong should show before the run.
        make_env().close()
    trials = [
        Trial(
            name,
            task,
            make_envs[task, has_words and not each.is_blind],
            functools.partial(_make_agent, each),
            seed_range(settings.seed, settings.episodes),
            reset_options={"decoy": True} if each.decoy else {},
            clip=not (each.is_blind or each.decoy),
            take_notes=note_searches if has_words and not each.is_blind else None,
            identity=identity_of(each.identity or each.player, each.decoy, rules),
        )
        for name, each in conditions.items()
        for task in settings.tasks
    ]
    with Workers(settings.workers, settings.ray, device=settings.device) as workers:
        episodes = evaluate(trials, workers, out / "episodes.jsonl")
    hashes = {name: each.sha256 for name, each in conditions.items() if each.sha256}
    record |= {"task": settings.tasks, "checkpoint_sha256": hashes, "workers": workers.count}
    has_judge = settings.env != "dmlab"
    return Report(
        f"Zero-shot transfer to {_GAMES[settings.env]}",
        _WORDS_CAVEAT if has_words else _MINETEST_CAVEAT,
        {name: each.meaning for name, each in conditions.items()},
        record,
        episodes if has_judge else [],
        headlines=navigation_headlines(episodes),
        sections=[_reward_section(episodes), search_section(episodes)] if has_words else [],
        other_episodes=[] if has_judge else episodes,
    )


def navigation_headlines(episodes: Sequence[Episode]) -> list[str]:
    """Say how the first condition does on the navigate tasks, and what it is clearly above."""
    journeys = [episode for episode in episodes if episode.task.startswith("navigate_")]
    names = dict.fromkeys(episode.condition for episode in journeys)
    scores = {name: score([e for e in journeys if e.condition == name]) for name in names}
    if not scores:
        return []
    (first, its_score), *others = scores.items()
    return [f"On the navigate tasks, {first} wins {its_score}."] + [
        f"{name} wins {other}: {first} is {'' if its_score.beats(other) else 'not '}clearly above."
        for name, other in others
    ]


def _reward_section(episodes: Sequence[Episode]) -> Section:
    rewards: dict[tuple[str, str], list[float]] = {}
    for episode in episodes:
        if not episode.is_lost:
            rewards.setdefault((episode.task, episode.condition), []).append(episode.reward)
    means = {key: rate(values, [1] * len(values)) for key, values in rewards.items()}
    rows = [[*key, mean.text(".2f")] for key, mean in means.items()]
    data = {f"{task}, {name}": asdict(mean) for (task, name), mean in means.items()}
    text = "The engine's own reward in an episode: the mean, and its 95% bootstrap interval."
    return Section("reward", "Reward", text, [Table(["Task", "Player", "Reward"], rows)], data=data)


def _conditions(settings: Settings) -> dict[str, _Condition]:
    conditions = {}
    for source in settings.policy:
        policy = Pinned(source, functools.partial(_load, settings, source), "checkpoint_identity")
        sha256, identity = policy.get().checkpoint_sha256, player_identity(source, policy.get())
        meaning = f"{source}, with the true goal."
        conditions[source] = _Condition(meaning, source, sha256, identity, policy)
    if settings.controls and settings.env == "minetest":
        for first in list(conditions.values())[:1]:
            meaning = f"{first.player}, with a look-alike masked. Following the mask scores 0."
            conditions["decoy"] = replace(first, meaning=meaning, decoy=True)
        meaning = "A script that gets the mask and the interaction, and sees no frame."
        conditions["mask-only"] = _Condition(meaning, "mask-only", is_blind=True)
    if settings.controls:
        conditions["random"] = _Condition("Random buttons and camera.", "random", is_blind=True)
    return conditions


def _make_env(settings: Settings, task: str, prompted: bool) -> gym.Env[Any, Any]:
    arguments: dict[str, Any] = {
        _TASK_ARGUMENTS[settings.env]: None if task == _DEFAULT_TASK else task,
        "viewpoint": settings.viewpoint if settings.env == "minetest" else None,
        "python": settings.python,
        "step_limit": settings.step_limit,
        "mapping": settings.mapping,
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    env = gym.make(find_engine(settings.env).id, **given)
    if not prompted or settings.text is None:
        return env
    return with_goals_from_words(
        env,
        settings.prompting,
        settings.renew_every,
        settings.text,
        as_interaction(settings.interaction),
    )


def _make_agent(condition: _Condition, env: gym.Env[Any, Any]) -> Agent:
    if condition.policy:
        return condition.policy.get()
    is_script = condition.player == "mask-only"
    return MaskOnlyScript(MINETEST_BODY) if is_script else policies.RandomPolicy()


def _load(settings: Settings, source: str) -> policies.Policy:
    torch.set_num_threads(1)  # The game needs the other cores, and does not wait for them.
    return policies.load(source, **network_options(settings))


def main(arguments: list[str] | None = None) -> None:
    run_command("transfer", Settings, run, arguments)


if __name__ == "__main__":
    main()
