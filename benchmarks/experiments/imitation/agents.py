"""Gets agents ready, each in a folder of its own, and times that.

An agent's folder is named after all that goes into it, so it is reused only when that is the same.
It holds ``run/`` (the policy, and any training run), ``timing.json`` and ``log.txt``.
"""

from __future__ import annotations

import functools
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

import policies
from benchmarks.core.journal import running_code
from benchmarks.experiments.imitation.demonstrations import DemoSet
from benchmarks.experiments.imitation.envs import TaskEnvs
from benchmarks.experiments.imitation.jobs import Timing, printing_to, read_timing, timed
from benchmarks.experiments.imitation.settings import Method, Settings
from envwrappers.runtime.identity import identity_of
from envwrappers.workers import Workers
from policies.checkpoints import digest_of
from policies.encoders import load_encoder
from policies.encoders.maps import VPT_MAPS_NAME
from policies.vpt.loading import DEFAULT_SOURCE

NAMES: dict[Method, str] = {
    "sbc": "S-BC",
    "bc": "BC",
    "gail": "GAIL",
    "vpt": "untuned VPT",
    "random": "random",
}
_SLOWEST_FIRST = ("gail", "bc", "sbc")


@dataclass(frozen=True)
class EncoderFacts:
    """An encoder, as it was when the run began.

    Attributes:
        identity: changes with the weights, the action head's included.
        latent_size: 1,024 in VPT 1x, and in no other released VPT.
    """

    source: str
    identity: str
    is_vpt: bool
    latent_size: int

    @classmethod
    def of(cls, source: str) -> EncoderFacts:
        encoder = load_encoder(source)
        if source == VPT_MAPS_NAME or not isinstance(encoder, policies.VPTEncoder):
            return cls(source, encoder.identity, False, encoder.size)
        weights = policies.VPTPolicy.load(source).checkpoint_sha256
        identity = identity_of(weights, asdict(encoder.network.settings))
        return cls(source, identity, True, encoder.size)

    def behind(self, method: Method) -> EncoderFacts:
        """Only S-BC reads vpt-nano's maps. The other methods begin from the network itself."""
        is_tuned = self.source == VPT_MAPS_NAME and method != "sbc"
        return self._network if is_tuned else self

    @functools.cached_property
    def _network(self) -> EncoderFacts:
        return self.of(DEFAULT_SOURCE)

    @property
    def is_vpt_1x(self) -> bool:
        return self.is_vpt and self.latent_size == 1024

    def require_unchanged(self) -> None:
        if self.of(self.source) != self:
            raise ValueError(f"{self.source} changed during the run. Run the command again.")


@dataclass(frozen=True)
class Control:
    """An agent that takes no demonstrations: random play, or the encoder's own policy."""

    settings: Settings
    method: Method
    encoder: EncoderFacts | None

    @property
    def label(self) -> str:
        return NAMES[self.method]

    def identity(self) -> str:
        if self.method == "random" or self.encoder is None:
            return self.method
        return identity_of(self.encoder.identity, self.settings.device)

    def load(self, env: gym.Env[Any, Any] | None = None) -> policies.Policy:
        if self.method == "random" or self.encoder is None:
            return policies.RandomPolicy()
        torch.set_num_threads(self.settings.threads)
        self.encoder.require_unchanged()
        return policies.VPTPolicy.load(self.encoder.source, device=self.settings.device)


@dataclass(frozen=True)
class Learner:
    """A method, given the first ``count`` demonstrations of one of a task's sets."""

    settings: Settings
    method: Method
    encoder: EncoderFacts
    task: str
    count: int
    demos_folder: Path
    folder: Path
    demo_set: int = 0

    @classmethod
    def plan(
        cls,
        settings: Settings,
        method: Method,
        encoder: EncoderFacts,
        task: str,
        count: int,
        demos: DemoSet,
        out: Path,
        demo_set: int = 0,
    ) -> Learner:
        encoder = encoder.behind(method)
        identity = identity_of(
            running_code(),
            method_record(settings, method, encoder),
            encoder.identity,
            settings.precision,
            demos.fingerprints[:count],
            TaskEnvs(settings, task).plain.identity if method == "gail" else None,
        )
        folder = out.absolute() / "agents" / task / f"{method}-{count}-{identity}"
        return cls(settings, method, encoder, task, count, demos.folder, folder, demo_set)

    @property
    def label(self) -> str:
        return label_of(self.method, self.count)

    def __str__(self) -> str:
        return f"{self.label} for {self.task}"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "run" / "policy"

    @property
    def timing(self) -> Timing:
        return read_timing(self.folder / "timing.json")

    @property
    def is_ready(self) -> bool:
        return self.timing.finished and self.checkpoint.exists()

    def identity(self) -> str:
        # S-BC's config holds a hash of its latents, which may be too large to read here.
        content = self.checkpoint / "config.json" if self.method == "sbc" else self.checkpoint
        return identity_of(self.folder.name, digest_of(content), self.settings.device)

    def load(self, env: gym.Env[Any, Any] | None = None) -> policies.Policy:
        torch.set_num_threads(self.settings.threads)
        where = {"encoder": self.encoder.source} if self.method == "sbc" else {}
        return policies.load(self.checkpoint, device=self.settings.device, **where)

    def get_ready(self) -> None:
        """Go from the folder of videos to a saved policy, sharing no cache with another agent."""
        settings = self.settings
        torch.set_num_threads(settings.threads)
        self.encoder.require_unchanged()
        if self.folder.exists() and (self.timing.finished or not (self.folder / "run").exists()):
            shutil.rmtree(self.folder)  # Its work was deleted, so its time must not count.
        conditions = f"{settings.device}, {settings.threads} thread(s) a worker"
        with printing_to(self.folder / "log.txt"), timed(self.folder / "timing.json", conditions):
            self._learn(self.folder / "run")
        try:
            self.encoder.require_unchanged()
        except ValueError:
            shutil.rmtree(self.folder)  # There is no telling which weights it was made from.
            raise

    def _learn(self, run: Path) -> None:
        chosen, device = (
            method_settings(self.settings, self.method, self.encoder),
            self.settings.device,
        )
        if isinstance(chosen, policies.SBCSettings):
            encoder = load_encoder(self.encoder.source, device, self.settings.precision)
            policy = policies.SBCPolicy.from_demos(
                self.demos_folder, encoder, chosen, limit=self.count, index=run / "index"
            )
            policy.save(self.checkpoint)
            shutil.rmtree(run / "index")  # The policy has its own copy, which may be gigabytes.
        elif isinstance(chosen, policies.BCSettings):
            policies.train_bc(self.demos_folder, run, replace(chosen, limit=self.count), device)
        else:
            make_env = TaskEnvs(self.settings, self.task).make_for_training
            chosen = replace(chosen, limit=self.count)
            policies.train_gail(self.demos_folder, make_env, run, chosen, device)


def label_of(method: Method, count: int) -> str:
    return f"{NAMES[method]} ({count})"


def method_settings(
    settings: Settings, method: Method, encoder: EncoderFacts
) -> policies.SBCSettings | policies.BCSettings | policies.GAILSettings:
    protocol = settings.protocol
    if method == "sbc":
        as_published = settings.is_minecraft and encoder.is_vpt_1x
        return policies.SBCSettings.authors() if as_published else policies.SBCSettings()
    shared: dict[str, Any] = {"base": encoder.source, "precision": settings.precision}
    if method == "bc":
        epochs = {"epochs": settings.bc_epochs} if settings.bc_epochs else {}
        return policies.BCSettings(**shared, **{**protocol.bc_options, **epochs})
    steps = settings.gail_steps or settings.budget.gail_steps or policies.GAILSettings.steps
    return policies.GAILSettings(steps=steps, **shared, **protocol.gail_options)


def method_record(settings: Settings, method: Method, encoder: EncoderFacts) -> dict[str, Any]:
    """Return a method's settings as JSON data, less those that the encoder and the count fill."""
    chosen = asdict(method_settings(settings, method, encoder))
    return {name: value for name, value in chosen.items() if name not in ("base", "limit")}


def get_ready(learners: Sequence[Learner], workers: Workers, out: Path) -> None:
    """Make the agents that are missing, the slowest first, so that the workers finish together."""
    missing = sorted(
        (learner for learner in reversed(learners) if not learner.is_ready),
        key=lambda learner: (_SLOWEST_FIRST.index(learner.method), -learner.count),
    )
    if missing:
        print(f"Each agent logs to a log.txt under {missing[0].folder.parents[1]}", file=sys.stderr)
    list(workers.run("Agents", Learner.get_ready, missing, writes=out))
