"""Everything that the page may send, with its limits."""

from __future__ import annotations

import unicodedata
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter

from crossview.ui.votes import Answer
from envwrappers.actions import BUTTONS
from policies.prompting.marks import MAX_CLICKS, MAX_TEXT_CHARACTERS

MAX_MESSAGE_BYTES = 16_384
MAX_UPLOAD_BYTES = 20_000_000
MAX_LEVEL_BYTES = 100_000_000
MAX_NAME_CHARACTERS = 60
MAX_SEED = 2**31 - 1
MAX_STEPS = 100_000
MAX_SEEDS_AT_ONCE = 100
MAX_QUEUED_GOALS = 20


def _tidied(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not name or any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
        raise ValueError("a name needs a letter, and cannot hold control characters")
    return name


def _known_button(name: str) -> str:
    if name not in BUTTONS:
        raise ValueError("there is no such button")
    return name


PersonsName = Annotated[str, Field(max_length=MAX_NAME_CHARACTERS), AfterValidator(_tidied)]
Mode = Literal["steer", "play"]
#: Where a person's recording is. A discarded one was undecided, and a removed one was kept.
Place = Literal["undecided", "kept", "discarded", "removed"]
_Interaction = Literal["hunt", "mine", "use", "craft", "switch", "approach"]
_Choice = Annotated[str, Field(max_length=1000)]
_Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
_Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
_Degrees = Annotated[float, Field(ge=-3600, le=3600)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Points = Annotated[tuple[tuple[_Fraction, _Fraction], ...], Field(max_length=MAX_CLICKS)]
_Buttons = tuple[Annotated[str, AfterValidator(_known_button)], ...]


class Message(BaseModel, frozen=True, extra="forbid"):
    """Base of them all. Over the WebSocket, ``type`` tells which one it is."""


class GameChoice(Message, frozen=True):
    """What is played. Whatever is empty is left to the engine."""

    engine: _Choice
    task: _Choice
    scenario: _Choice = ""
    map: _Choice = ""

    @property
    def full_task(self) -> str:
        """The task with its level, as folders and files are named."""
        return "-".join(filter(None, (self.scenario, self.map, self.task)))


class Setup(GameChoice, frozen=True):
    mode: Mode = "steer"
    seed: _Seed
    policy: _Choice
    step_limit: _Steps | None = None


class Open(Message, frozen=True):
    """Begin an episode, with the fields that are given changed. A null limit is the task's."""

    type: Literal["open"]
    engine: _Choice = ""
    task: _Choice = ""
    scenario: _Choice = ""
    map: _Choice = ""
    seed: _Seed = 0
    policy: _Choice = ""
    step_limit: _Steps | None = None


class Switch(Message, frozen=True):
    type: Literal["switch"]
    mode: Mode


class Plain(Message, frozen=True):
    """An order that needs nothing more. ``seen`` says that the page has drawn an update."""

    type: Literal[
        "seen", "run", "pause", "step", "reset", "finish", "save_video", "index", "delete_discarded"
    ]


class Sign(Message, frozen=True):
    """Who is playing."""

    type: Literal["sign"]
    name: PersonsName


class Controls(Message, frozen=True):
    """The buttons that are down now, and the [pitch, yaw] turned since the last such message."""

    type: Literal["controls", "move_camera"]
    held: _Buttons = ()
    turn: tuple[_Degrees, _Degrees] = (0, 0)


class Look(Message, frozen=True):
    """Take the goal view from somewhere. A frame without a step is the present one."""

    type: Literal["look"]
    source: Literal["task", "frame", "camera"]
    step: Annotated[int, Field(ge=0)] | None = None


class Mark(Message, frozen=True):
    """Marks on the goal view, as fractions; with a step, on that frame of the agent's.

    Attributes:
        refines: the clicks add to the mask that is shown, or take from it.
    """

    type: Literal["mark"]
    clicks: _Points = ()
    excluded: _Points = ()
    box: tuple[_Fraction, _Fraction, _Fraction, _Fraction] | None = None
    refines: bool = False
    step: Annotated[int, Field(ge=0)] | None = None


class Describe(Message, frozen=True):
    type: Literal["describe"]
    text: Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]


class Go(Message, frozen=True):
    """Make the marked object the goal, and run. It joins the plan, if there is one."""

    type: Literal["go"]
    interaction: _Interaction


class Enqueue(Message, frozen=True):
    """Add a goal to the plan: words to find when their turn comes, or else the marked object."""

    type: Literal["enqueue"]
    interaction: _Interaction
    words: Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)] = ""


class Dequeue(Message, frozen=True):
    type: Literal["dequeue"]
    index: Annotated[int, Field(ge=0)]


class ClearPlan(Message, frozen=True):
    type: Literal["clear_plan"]


class Decide(Message, frozen=True):
    type: Literal["keep", "discard", "restore"]
    name: _Choice
    place: Place = "undecided"


_Planning = Enqueue | Dequeue | ClearPlan
Order = Open | Switch | Plain | Sign | Controls | Look | Mark | Describe | Go | Decide | _Planning
ORDER: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="type")])


class Ballot(Message, frozen=True):
    judge: PersonsName
    pair: _Choice
    better: Answer
    human: Answer


class Match(GameChoice, frozen=True):
    """Episodes to record for judging: each agent on so many new seeds."""

    agents: Annotated[tuple[_Choice, ...], Field(min_length=1, max_length=2)]
    first_seed: _Seed
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS_AT_ONCE)]
