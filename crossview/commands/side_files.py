"""What ``crossview run`` saves beside its video: the goal that was found, and a policy's trace."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image

from envwrappers.rollout import Observer, Rollout, Step
from envwrappers.runtime.files import naming, replacing, write_atomically

GOAL_SUFFIX = ".goal.png"
TRACE_SUFFIX = ".trace.jsonl"
TRACE_FORMAT_VERSION = 1

_MAGENTA = (255, 0, 170)


class GoalLog(Observer):
    """Reports each search that finds nothing, and keeps a picture of the first goal found."""

    def __init__(self) -> None:
        self._picture: np.ndarray | None = None

    def on_reset(self, rollout: Rollout) -> None:
        self._add(rollout)

    def on_step(self, rollout: Rollout, step: Step) -> None:
        self._add(rollout)

    def _add(self, rollout: Rollout) -> None:
        obs, info, where = rollout.obs, rollout.info, f"Seed {rollout.seed}, step {rollout.steps}"
        if "goal_problem" in info:
            then = "The last goal stays." if obs["goal_mask"].any() else "There is no goal."
            print(f"{where}: {info['goal_problem']} {then}", file=sys.stderr, flush=True)
        elif info.get("goal_found") and self._picture is None:
            mask, self._picture = obs["goal_mask"], obs["goal_view"].copy()
            self._picture[cv2.dilate(mask, np.ones((5, 5), np.uint8)) > mask] = _MAGENTA

    def save_beside(self, video: Path) -> None:
        if self._picture is not None:
            file, encoded = video.with_suffix(GOAL_SUFFIX), io.BytesIO()
            Image.fromarray(self._picture).save(encoded, "PNG")
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, encoded.getvalue())
            print(f"Saved {file}")


class TraceLog:
    """The file appears at ``close``, unless there was nothing to write or a write failed."""

    def __init__(self, video: Path) -> None:
        self._file = video.with_suffix(TRACE_SUFFIX)
        self._writing = contextlib.ExitStack()
        self._stream: BinaryIO | None = None

    def add(self, trace: Iterable[Any], seed: int) -> None:
        """Append an episode's records."""
        stream, self._stream = self._stream, None
        with naming(self._file), self._writing as writing:
            for step, record in enumerate(trace):
                stream = stream or writing.enter_context(replacing(self._file))
                line = {"format_version": TRACE_FORMAT_VERSION, "seed": seed, "step": step}
                stream.write(json.dumps(line | _fields(record), default=_plain).encode() + b"\n")
            self._writing, self._stream = writing.pop_all(), stream

    def close(self) -> None:
        self._writing.close()
        if self._stream:
            print(f"Saved {self._file}")


def _fields(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        return dataclasses.asdict(record)
    if hasattr(record, "_asdict"):
        return record._asdict()
    return record if isinstance(record, dict) else {"record": record}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
