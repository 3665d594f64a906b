"""Search-based behavioural cloning (Malato et al.): an agent from demonstrations, untrained."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from envwrappers.actions import Action, complete_action
from envwrappers.base import Observation
from envwrappers.demos import Demo
from envwrappers.runtime.identity import file_digest
from envwrappers.workers import Workers
from policies import checkpoints
from policies.base import Policy
from policies.encoders import Encoder, load_encoder
from policies.fast.precision import Precision
from policies.sampling import checked_rows
from policies.sbc import saving
from policies.sbc.calibration import calibrate
from policies.sbc.encoding import as_stored
from policies.sbc.follower import Follower, TraceStep
from policies.sbc.settings import AUTHORS_LATENT_SIZE, AUTHORS_THRESHOLDS, SBCSettings, Thresholds
from policies.sbc.steering import Demonstrators, Steering
from policies.sbc.store import Store
from policies.sbc.table import Table
from policies.selection import Selection, reason_against, select_demos


@dataclass
class _Episode:
    follower: Follower
    steering: Steering
    trace: list[TraceStep] = field(default_factory=list)
    last_action: Action | None = None


class SBCPolicy(Policy):
    """Copies the actions of the demonstration whose latent is nearest. Nothing in it is random.

    Make one with ``from_demos`` or ``load``.

    Attributes:
        thresholds: those in use: the settings' own, or else calibrated ones.
        left_out: why each recording that ``from_demos`` or ``add_demos`` passed over was not used,
            by name: ``evaluation``, ``failed``, ``cut`` or ``copy``.
    """

    def __init__(
        self,
        table: Table,
        encoder: Encoder,
        settings: SBCSettings,
        thresholds: Thresholds | None = None,
        index: str | Path | None = None,
    ) -> None:
        if settings.thresholds == AUTHORS_THRESHOLDS and encoder.size != AUTHORS_LATENT_SIZE:
            message = "The authors' distance thresholds belong to VPT 1x, not to this encoder."
            warnings.warn(message, stacklevel=3)
        self.encoder = encoder
        self.settings = settings
        self.left_out: dict[str, str] = {}
        self._store = Store(index, encoder, settings)
        self.reset()
        self._use(table, thresholds)

    @classmethod
    def from_demos(
        cls,
        folder: str | Path,
        encoder: str | Path | Encoder = "vpt-nano-maps",
        settings: SBCSettings | None = None,
        limit: int | None = None,
        index: str | Path | None = None,
        workers: int | Workers = 1,
    ) -> Self:
        """Index a folder of recordings. Only those that the index lacks are encoded.

        Args:
            encoder: an encoder, or a source to load one from.
            limit: use the first so many demonstrations by name, in place of ``max_demos``. Those
                that are left out do not count.
            index: the folder that keeps the latents; by default, in the user's cache.
            workers: how many processes encode, or ``Workers`` that are open.
        """
        settings = settings or SBCSettings()
        limit = _checked_limit(limit, settings)
        selection = select_demos(folder, settings.keep)
        loaded = load_encoder(encoder)
        gathered = Store(index, loaded, settings).gather(selection.demos, limit, workers)
        if not len(gathered.table):
            raise ValueError(
                f"No demonstration in {folder} has a readable action that is not null."
            )
        policy = cls(gathered.table, loaded, settings, index=index)
        policy._note_left_out(selection, gathered.copies)
        return policy

    @classmethod
    def load(
        cls,
        source: str | Path,
        device: str | torch.device = "cpu",
        precision: Precision | None = None,
        encoder: str | Path | Encoder | None = None,
        index: str | Path | None = None,
    ) -> Self:
        """Open a saved policy, which needs its encoder but not the demonstrations.

        Args:
            precision: the encoder's. It must be the one that was indexed with, the default.
            encoder: where the same encoder is now, if it has moved.
            index: the folder where ``add_demos`` keeps latents.
        """
        folder, saved = saving.read_details(source)
        loaded = saving.load_saved_encoder(folder, saved, encoder, device, precision)
        table = saving.read_saved_table(folder, saved, loaded)
        policy = cls(table, loaded, saved.settings, saved.thresholds, index)
        # The config holds hashes of what was indexed and of the rows.
        policy.checkpoint_sha256 = file_digest(folder / checkpoints.CONFIG_FILE)
        return policy

    def save(self, folder: str | Path, recordings: bool = True) -> None:
        """Write a policy that can be moved alone.

        Args:
            recordings: carry them along, for showing what is copied. It plays without them.
        """
        parts = self._table, self.encoder, self.settings, self.thresholds
        saving.write(Path(folder), *parts, recordings)

    @property
    def latents(self) -> np.ndarray:
        """The index: read-only float16 (rows, size), memory-mapped."""
        return self._table.latents

    @property
    def demos(self) -> list[Demo]:
        """The indexed demonstrations, in the order of their rows."""
        return [entry.readable for entry in self._table.entries]

    def origin(self, row: int) -> tuple[Demo, int]:
        """Return the demonstration that a row of ``latents`` is from, and the frame's number."""
        return self._table.origin(row)

    @property
    def trace(self) -> list[TraceStep]:
        """A record of each step of this episode; in a batch, of the first row's."""
        return self._episodes[0].trace if self._episodes else []

    @property
    def traces(self) -> list[list[TraceStep]]:
        """The ``trace`` of each row of a batch."""
        return [episode.trace for episode in self._episodes]

    def add_demos(self, folder: str | Path, limit: int | None = None) -> None:
        """Also copy a folder's demonstrations, encoding only those that are new.

        One whose files have changed replaces its old self. One whose name is taken gets a suffix.
        """
        limit = _checked_limit(limit, self.settings)
        entries, selection = self._table.entries, select_demos(folder, self.settings.keep)
        if selection.last_resort and not all(reason_against(x.demo) for x in entries):
            selection = selection.without_last_resort()  # There is something better to copy.
        known = {entry.fingerprint for entry in entries}
        offered = _first_distinct(selection.demos, limit)
        new = [demo for demo in offered if demo.fingerprint not in known]
        # An older policy knows its recordings by a sample of their bytes, which may miss an edit.
        videos, sampled = {x.video for x in new}, {x.sampled_fingerprint for x in new}
        kept = [
            part
            for part, entry in zip(self._table.parts(), entries, strict=True)
            if entry.demo.video not in videos and entry.fingerprint not in sampled
        ]
        copies = []
        if new:
            named = list(_uniquely_named(new, {part.entries[0].demo.name for part in kept}))
            gathered = self._store.gather(named, after=kept)
            copies = gathered.copies
            if gathered.table.entries != entries:
                self._rebuild(gathered.table)
        self._note_left_out(selection, copies)

    def remove_demos(self, names: str | Demo | Iterable[str | Demo]) -> None:
        """Stop copying some of ``demos``, given as they are or by name. No file is touched."""
        chosen = [names] if isinstance(names, str | Demo) else names
        entries = self._table.entries  # Some were given a suffix, so their files tell them.
        names_here = {x.video: x.name for entry in entries for x in (entry.demo, entry.readable)}
        unwanted = {names_here.get(x.video, x.name) if isinstance(x, Demo) else x for x in chosen}
        if unknown := unwanted - {demo.name for demo in self.demos}:
            raise ValueError(
                f"No demonstration is called {min(unknown)!r}; "
                f"their names are like {self.demos[0].name!r}."
            )
        kept = (x for x in self._table.parts() if x.entries[0].demo.name not in unwanted)
        self._rebuild(self._store.join(kept))

    def reset(self, seed: int | None = None) -> None:
        self._episodes: list[_Episode] = []
        self._memory: Any = None

    def reset_rows(self, rows: ArrayLike) -> None:
        if not self._episodes:
            return
        chosen = checked_rows(rows, len(self._episodes))
        self._memory = self.encoder.forget(self._memory, chosen)
        for row in np.flatnonzero(chosen):
            self._episodes[row] = self._new_episode()

    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        if not self._episodes:
            self._episodes = [self._new_episode() for _ in observations]
        if len(observations) != len(self._episodes):
            raise ValueError(
                f"Got {len(observations)} rows after {len(self._episodes)}. Call reset() first."
            )
        if prev_actions is not None:
            for episode, action in zip(self._episodes, prev_actions, strict=True):
                episode.last_action = complete_action(action)
        views = np.stack([obs["pov"] for obs in observations])
        latents, self._memory = self.encoder.advance(views[:, None], self._memory)
        rows = zip(self._episodes, views, as_stored(latents[:, 0]), strict=True)
        return [self._act(episode, view, latent) for episode, view, latent in rows]

    def _act(self, episode: _Episode, view: np.ndarray, latent: np.ndarray) -> Action:
        episode_steps = len(episode.trace)
        if episode_steps and episode.last_action:
            episode.steering.carried_out(episode.last_action)
        step = episode.follower.step(latent, episode_steps)
        episode.trace.append(step)
        demonstrator = None
        if self.settings.track_gui or self.settings.pitch_as_position:
            demonstrator = self._demonstrators.posture_after(step.row)
        copied = self._table.action(step.row)
        action = episode.steering.adjust(copied, demonstrator, view, episode_steps)
        episode.last_action = complete_action(action)
        return action

    def _new_episode(self) -> _Episode:
        follower = Follower(self._table, self.thresholds, self.settings)
        return _Episode(follower, Steering(self.settings))

    def _note_left_out(self, selection: Selection, copies: Sequence[str]) -> None:
        self.left_out |= {**selection.left_out, **dict.fromkeys(copies, "copy")}
        selection.report(copies)

    def _rebuild(self, table: Table) -> None:
        if not len(table):
            raise ValueError("That would leave no demonstration to copy, so nothing was changed.")
        self._use(table)
        self.checkpoint_sha256 = None

    def _use(self, table: Table, thresholds: Thresholds | None = None) -> None:
        table = replace(table, device=self.encoder.device)
        self.thresholds = self.settings.thresholds or thresholds or calibrate(table)
        self._table = table
        self._demonstrators = Demonstrators(table, self.settings)
        for episode in self._episodes:  # Rows have new numbers, so each searches afresh.
            episode.follower = Follower(table, self.thresholds, self.settings)


def _checked_limit(limit: int | None, settings: SBCSettings) -> int | None:
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be 1 or more, not {limit}.")
    return limit or settings.max_demos


def _first_distinct(demos: Iterable[Demo], limit: int | None) -> Iterator[Demo]:
    """Yield demonstrations until so many of them differ."""
    fingerprints: set[str] = set()
    for demo in demos:
        if len(fingerprints) == limit:
            return
        fingerprints.add(demo.fingerprint)
        yield demo


def _uniquely_named(demos: Iterable[Demo], taken: set[str]) -> Iterator[Demo]:
    for demo in demos:
        yield (
            replace(demo, name=f"{demo.name}@{demo.fingerprint[:8]}")
            if demo.name in taken
            else demo
        )
