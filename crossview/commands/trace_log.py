"""Streams a policy's trace to a file beside the video."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from envwrappers.runtime.files import naming, replacing

FORMAT_VERSION = 1
TRACE_SUFFIX = ".trace.jsonl"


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
                line = {"format_version": FORMAT_VERSION, "seed": seed, "step": step}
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
