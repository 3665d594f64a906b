"""The entry of a clip's metadata that says where it was cut from, and how."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from envwrappers.demos import Demo

ORIGIN_KEY = "relabelled"


class Origin(BaseModel):
    """It is a part of the recordings' format, and has that version.

    Attributes:
        source: the recording's name within its folder.
        fingerprint: the recording's, which still finds it after a move.
        settings: the ``RelabelSettings``, with null for infinity.
    """

    source: str
    fingerprint: Annotated[str, Field(pattern=r"^\w{1,64}$")]  # It goes into a file's name.
    first_step: int
    last_step: int
    interaction: str
    object: str | None
    settings: dict[str, Any]

    @classmethod
    def of(cls, clip: Demo) -> Origin:
        return cls.model_validate(clip.metadata.get(ORIGIN_KEY))


def origin_of(demo: Demo) -> Origin | None:
    """Return ``None`` for a recording that is no clip, or whose entry is damaged."""
    try:
        return Origin.of(demo)
    except ValidationError:
        return None
