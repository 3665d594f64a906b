"""Makes goals from clicks, boxes and words."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from numpy.typing import ArrayLike

from envwrappers.base import Info, Observation
from envwrappers.goals import Goal, as_interaction
from policies.fast.precision import MixedPrecision
from policies.prompting.endpoint import DEFAULT_TIMEOUT_S
from policies.prompting.marks import Marks, Pointer
from policies.prompting.molmo import MolmoPointer
from policies.prompting.owl import DEFAULT_THRESHOLD, OWL_HUB_ID, OwlPointer
from policies.prompting.segmenter import SEGMENTER_HUB_ID, Segmenter


@dataclass(frozen=True)
class PromptSettings:
    """The models that turn clicks and words into masks."""

    segmenter: str = SEGMENTER_HUB_ID
    """SAM 2's hub id or folder."""
    owl: str = OWL_HUB_ID
    """The hub id or folder of OWL-ViT, the local pointer."""
    owl_threshold: float = DEFAULT_THRESHOLD
    """The least score, from 0 to 1, at which OWL-ViT has found something."""
    molmo_url: str | None = None
    """Point with Molmo instead, at this OpenAI-compatible address: http://HOST:PORT/v1. Frames
    are sent there. A key is read from CROSSVIEW_MOLMO_API_KEY."""
    molmo_model: str | None = None
    """The model's name on that server; by default, the one that it lists."""
    molmo_timeout_s: float = DEFAULT_TIMEOUT_S
    """How long that server may take to answer."""
    prompt_device: str = "cpu"
    """Where SAM 2 and OWL-ViT run."""
    prompt_precision: MixedPrecision = "float32"
    """Their precision."""

    def check(self) -> None:
        """Refuse a setting of the pointer that is not in use."""
        unused = ("molmo_model", "molmo_timeout_s") if self.molmo_url is None else _OWL_SETTINGS
        for name in self.changed():
            if name in unused:
                pointer = "OWL-ViT without" if self.molmo_url is None else "Molmo with"
                raise ValueError(f"The pointer is {pointer} molmo_url, so leave out {name}.")

    def changed(self) -> list[str]:
        """Return the names of the settings that are not at their defaults."""
        fields = dataclasses.fields(self)
        return [each.name for each in fields if getattr(self, each.name) != each.default]


_OWL_SETTINGS = ("owl", "owl_threshold")


class GoalPrompter:
    """Makes goals on any image. Each model is loaded when it is first needed.

    Every method raises ``GoalNotFound`` when there is nothing to mark.

    Args:
        segmenter: one that is already loaded, in place of the settings'.
        pointer: likewise; anything with ``locate(image, text)``.
    """

    def __init__(
        self,
        settings: PromptSettings = PromptSettings(),
        *,
        segmenter: Segmenter | None = None,
        pointer: Pointer | None = None,
    ) -> None:
        settings.check()
        self.settings = settings
        self._segmenter = segmenter
        self._pointer = pointer

    def load_segmenter(self) -> Segmenter:
        """Return the segmenter. Call it early to learn of a mistake before a game starts."""
        if self._segmenter is None:
            given = self.settings
            self._segmenter = Segmenter.load(
                given.segmenter, given.prompt_device, given.prompt_precision
            )
        return self._segmenter

    def load_pointer(self) -> Pointer:
        """Return the pointer, as ``load_segmenter`` does the segmenter."""
        given = self.settings
        if self._pointer is None and given.molmo_url is not None:
            molmo = MolmoPointer(
                given.molmo_url, given.molmo_model, timeout_s=given.molmo_timeout_s
            )
            molmo.find_model()
            self._pointer = molmo
        if self._pointer is None:
            self._pointer = OwlPointer.load(
                given.owl, given.prompt_device, given.prompt_precision, given.owl_threshold
            )
        return self._pointer

    def from_marks(self, image: ArrayLike, marks: Marks, interaction: int | str) -> Goal:
        """Mark the object under some clicks, in a box, or both."""
        interaction = as_interaction(interaction)
        return Goal(image, self.load_segmenter().segment(image, marks), interaction)

    def from_click(self, image: ArrayLike, click: ArrayLike, interaction: int | str) -> Goal:
        """Mark the object at (x, y), in pixels."""
        return self.from_marks(image, Marks(click), interaction)

    def from_box(self, image: ArrayLike, box: ArrayLike, interaction: int | str) -> Goal:
        """Mark the object in (x0, y0, x1, y1), in pixels."""
        return self.from_marks(image, Marks(box=box), interaction)

    def from_text(self, image: ArrayLike, text: str, interaction: int | str) -> Goal:
        """Mark the object that the words describe."""
        interaction = as_interaction(interaction)
        return self.from_marks(image, self.load_pointer().locate(image, text), interaction)

    def from_task_prompt(self, obs: Observation, info: Info) -> Goal:
        """Mark the task's own ``prompt`` in the agent's view. It is a ``find`` for RenewGoal."""
        if "prompt" not in info:
            raise ValueError("This task has no text prompt. MineStudio's twelve have one.")
        return self.from_text(obs["pov"], info["prompt"], info["interaction"])
