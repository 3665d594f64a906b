"""What S-BC indexes, when it searches, and how it plays a copied action."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, Self

import pydantic

from policies.selection import Reason, checked_keep

AuthorsTask = Literal["find_cave", "waterfall", "pen", "house"]

_no_unknown_keys = pydantic.with_config(pydantic.ConfigDict(extra="forbid"))


@_no_unknown_keys
@dataclass(frozen=True)
class Thresholds:
    """When a follow ends. Distances are mean absolute differences between latents.

    Attributes:
        longest_follow_steps: a time-triggered search comes after this many copied actions.
        shortest_follow_steps: no divergence-triggered search comes before this many.
        divergence_factor: a step is a strike if its distance is this many times the distance
            found by the last search...
        divergence_floor: ...and at least this. Any other step takes a strike back.
        patience_steps: this many strikes are a divergence.
        hard_distance: so is one step at this distance.
    """

    longest_follow_steps: int
    shortest_follow_steps: int
    divergence_factor: float
    divergence_floor: float
    patience_steps: int
    hard_distance: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise ValueError(f"{name} must be a finite number above zero, not {value}.")


#: From fmalato/basalt_2022_submission, openai_vpt/agent.py. The distances suit VPT 1x only.
AUTHORS_THRESHOLDS = Thresholds(
    longest_follow_steps=127,
    shortest_follow_steps=64,
    divergence_factor=2.0,
    divergence_floor=0.2,
    patience_steps=8,
    hard_distance=0.45,
)
AUTHORS_LATENT_SIZE = 1024
_AUTHORS_WARMUP_STEPS_AND_PITCH_OFFSET = {
    "find_cave": (10, -10.0),
    "waterfall": (20, 0.0),
    "pen": (20, -10.0),
    "house": (20, -5.0),
}


@_no_unknown_keys
@dataclass(frozen=True)
class SBCSettings:
    """The defaults calibrate the thresholds and copy actions exactly; see also ``authors``.

    Attributes:
        thresholds: in place of calibrated ones.
        avoid_loops: a search passes over frames that were already copied from the present view.
        max_demos: index only the first so many demonstrations of a folder.
        max_frames: take no further demonstration from a folder once it has given so many frames.
        skip_null_actions: leave out frames whose action is null once quantised as by VPT.
        whole_degrees: truncate the demonstrations' camera moves, as VPT's loader does.
        warmup_steps: for this long, search at every step and only look around.
        pitch_as_position: steer towards the demonstrator's summed pitch, not by its change.
        pitch_offset_degrees: where the agent's and the demonstrator's sums start.
        camera_limit_degrees: the most that each axis moves in a step, outside GUIs.
        track_gui: press the inventory key only to match the demonstrator's open or shut GUI.
        escape_after_steps: until then, ESC is pressed only to shut a GUI.
        keep: also index recordings of these kinds: evaluation (seeds), failed, cut (short).
    """

    thresholds: Thresholds | None = None
    avoid_loops: bool = True
    max_demos: int | None = None
    max_frames: int | None = None
    skip_null_actions: bool = False
    whole_degrees: bool = False
    warmup_steps: int = 0
    pitch_as_position: bool = False
    pitch_offset_degrees: float = 0.0
    camera_limit_degrees: float = 180.0
    track_gui: bool = False
    escape_after_steps: int = 0
    keep: tuple[Reason, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep", checked_keep(self.keep))
        for name, least in (
            ("max_demos", 1),
            ("max_frames", 1),
            ("warmup_steps", 0),
            ("escape_after_steps", 0),
        ):
            if (value := getattr(self, name)) is not None and value < least:
                raise ValueError(f"{name} must be {least} or more, not {value}.")
        if not abs(self.pitch_offset_degrees) <= 90:
            raise ValueError(f"pitch_offset_degrees is -90 to 90, not {self.pitch_offset_degrees}.")
        if not 0 < self.camera_limit_degrees <= 180:
            raise ValueError(
                f"camera_limit_degrees is above 0 and at most 180, not {self.camera_limit_degrees}."
            )

    @classmethod
    def authors(cls, task: AuthorsTask = "find_cave") -> Self:
        """Return the settings of the authors' code for a BASALT task, meant for VPT 1x."""
        tasks = _AUTHORS_WARMUP_STEPS_AND_PITCH_OFFSET
        if task not in tasks:
            raise ValueError(f"The authors have no settings for {task!r}, only for {list(tasks)}.")
        warmup_steps, pitch_offset_degrees = tasks[task]
        return cls(
            thresholds=AUTHORS_THRESHOLDS,
            avoid_loops=False,
            max_demos=100,
            max_frames=300_000,
            skip_null_actions=True,
            whole_degrees=True,
            warmup_steps=warmup_steps,
            pitch_as_position=True,
            pitch_offset_degrees=pitch_offset_degrees,
            camera_limit_degrees=20.0,
            track_gui=True,
            escape_after_steps=2000,
        )
