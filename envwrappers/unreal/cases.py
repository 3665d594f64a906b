"""Reads ATEC's test-case files: one JSON object per line."""

from __future__ import annotations

import difflib
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from envwrappers.images import read_image
from envwrappers.runtime.bounded import parse_object, read_text

MAX_FILE_BYTES = 4_000_000
MAX_KEYS = 100
DEFAULT_TIMEOUT_S = 180.0

_Pose = Annotated[tuple[float, ...], Field(min_length=6, max_length=6, fail_fast=True)]
_Texts = Annotated[tuple[str, ...], Field(fail_fast=True)]


class RescueCase(BaseModel):
    """One rescue, under the file's own key names.

    Attributes:
        env_id: ``UnrealRescue-<map>``.
        agent_loc: x, y, z in centimetres, then three angles in degrees, yaw in the middle.
            The other ``_loc`` fields are alike.
        injured_agent_id: the victim's appearance.
        reference_text: the clue in words.
        reference_image_path: the clue images' file names. The first is the one used.
        timeout: wall-clock seconds.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    env_id: str = Field(pattern=r"^UnrealRescue-\S+$")
    level: int = Field(ge=0)
    agent_loc: _Pose
    injured_player_loc: _Pose
    injured_agent_id: int = Field(ge=0)
    stretcher_loc: _Pose
    ambulance_loc: _Pose
    reference_text: _Texts = ()
    reference_image_path: _Texts = ()
    timeout: float = Field(DEFAULT_TIMEOUT_S, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt_keys(cls, fields: Any) -> Any:
        """Let further keys pass, unless one would leave a field silently at its default."""
        if isinstance(fields, dict):
            if len(fields) > MAX_KEYS:
                raise ValueError(f"it is over the limit of {MAX_KEYS} keys")
            absent = cls.model_fields.keys() - fields.keys()
            for key in fields.keys() - cls.model_fields.keys():
                if meant := difflib.get_close_matches(str(key).lower(), absent, n=1, cutoff=0.8):
                    raise ValueError(f"the key {key!r} should be {meant[0]!r}")
        return fields

    @field_validator("reference_text", "reference_image_path", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        if value is None or value == "":
            return ()
        return (value,) if isinstance(value, str) else value


def read_cases(file: str | Path) -> tuple[RescueCase, ...]:
    """Return the cases of a ``.jsonl`` file, or raise ``ValueError``."""
    try:
        text = read_text(Path(file).expanduser(), MAX_FILE_BYTES)
    except OSError as error:
        raise ValueError(f"Cannot read the test cases in {file}: {error.strerror}.") from error
    except ValueError as error:
        raise ValueError(f"Cannot read the test cases in {file}: {error}.") from error
    # Not splitlines(), which also cuts at characters that a JSON string may hold.
    lines = enumerate(text.split("\n"), 1)
    cases = tuple(_case(line, f"{file}, line {number}") for number, line in lines if line.strip())
    if not cases:
        raise ValueError(f"{file} holds no test cases.")
    return cases


def read_clue_image(file: Path) -> np.ndarray:
    """Return an image file as uint8 RGB, or raise ``ValueError``."""
    return read_image(file, "clue image")


def _case(line: str, where: str) -> RescueCase:
    try:
        return RescueCase.model_validate(parse_object(line))
    except ValidationError as error:
        first = error.errors()[0]  # Later ones often just follow from it.
        field = ".".join(map(str, first["loc"])) or "the case"
        raise ValueError(f"{where}: {field}: {first['msg']}.") from None
    except ValueError as error:
        raise ValueError(f"{where}: expected one whole JSON object per line ({error}).") from None
