"""What STEVE-1 and GROOT-1 share: a prompt in place of a goal, guidance, and reading videos."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.demos.video import frame_times_ms, read_frames
from envwrappers.runtime.identity import file_digest, identity_of
from policies.blocks.temporal import Memory
from policies.fast.linears import pack_linears
from policies.fast.precision import Precision
from policies.frames import checked_frames
from policies.sampling import SamplingPolicy, check_not_negative, checked_rows

#: A file, or uint8 RGB frames of any size: (frame, height, width, 3), or an iterator of them.
Video = str | os.PathLike[str] | ArrayLike | Iterator[np.ndarray]
_Resize = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class PromptedInference:
    """One step's log-probabilities, (8641,) and (121,), after temperature and guidance.

    Both papers guide what their heads give at their temperature, so that cannot come last.
    """

    buttons_logp: np.ndarray
    camera_logp: np.ndarray


class PromptedNetwork(nn.Module):
    """Acts on frames and on one vector, the prompt's code."""

    @abstractmethod
    def resize(self, frames: np.ndarray) -> np.ndarray:
        """Stretch uint8 (..., height, width, 3) to the network's image size."""

    @abstractmethod
    def embed(self, frames: Tensor) -> Tensor:
        """Turn resized (batch, step, height, width, 3) into all that no prompt changes."""

    @abstractmethod
    def decode(
        self, embedded: Tensor, codes: Tensor, memory: Memory | None
    ) -> tuple[tuple[Tensor, Tensor], Memory]:
        """Given a code for each row, return the buttons' and the camera's log-probabilities."""


class PromptedPolicy(SamplingPolicy):
    """Sees ``pov`` and its prompt, which serves every row and outlasts ``reset``.

    Changing the prompt keeps the memory.

    Attributes:
        title: its name in messages.
        reads_text: whether ``set_prompt`` takes ``text=`` as well as ``video=``.
        is_loaded_with_prompt: whether ``load`` got one, which no command then replaces.
    """

    title: ClassVar[str]
    reads_text: ClassVar[bool] = False
    is_loaded_with_prompt = False

    def __init__(
        self,
        network: PromptedNetwork,
        own_temperature: float,
        device: str | torch.device,
        precision: Precision,
        guidance: float,
        temperature: float | None,
    ) -> None:
        check_not_negative("guidance", guidance)
        temperature = own_temperature if temperature is None else temperature
        super().__init__(network, device, precision, temperature)
        pack_linears(network)
        self._network, self._guidance, self._own_temperature = network, guidance, own_temperature

    @property
    def guidance(self) -> float:
        return self._guidance

    @abstractmethod
    def set_prompt(self, *, video: Video) -> None:
        """Follow this from the next step on."""

    @abstractmethod
    def _codes(self) -> list[Tensor]:
        """Return the prompt's code and, with guidance, the one to steer away from."""

    def reset_rows(self, rows: ArrayLike) -> None:
        if self._memory is not None:
            chosen = np.tile(checked_rows(rows, self._rows or 0), self._passes)
            self._memory = self._memory.forgetting(torch.as_tensor(chosen, device=self.device))

    def infer(self, obs: Observation) -> PromptedInference:
        """Advance the memory by one step, without choosing an action. Only ``pov`` is needed."""
        if not hasattr(obs, "keys") or "pov" not in obs:
            raise ValueError(f"An observation is a dict with 'pov'; got a {type(obs).__name__}.")
        return self._infer_rows([obs])[0]

    def act_rows(
        self, observations: Sequence[Observation], prev_actions: Sequence[Action] | None = None
    ) -> list[Action]:
        applied = self.temperature or 1.0  # Drawing divides by it again.
        return [
            self._draw_action(applied * row.buttons_logp, applied * row.camera_logp)
            for row in self._infer_rows(observations)
        ]

    @property
    def _passes(self) -> int:
        return 2 if self._guidance else 1

    @property
    def _rows(self) -> int | None:
        return None if self._memory is None else len(self._memory.age) // self._passes

    @torch.inference_mode()
    def _infer_rows(self, observations: Sequence[Observation]) -> list[PromptedInference]:
        if not (rows := len(observations)):
            raise ValueError("Got no observations; a batch has at least one row.")
        if self._rows not in (None, rows):
            raise ValueError(f"Got {rows} rows after {self._rows}. Call reset() first.")
        codes = torch.stack(self._codes()).repeat_interleave(rows, dim=0)
        frames = np.stack([self._network.resize(checked_frames(x["pov"])) for x in observations])
        embedded = self._network.embed(torch.as_tensor(frames[:, None], device=self.device))
        embedded = torch.cat([embedded] * self._passes)  # Each pass has a memory of its own.
        heads, self._memory = self._network.decode(embedded, codes.to(embedded.dtype), self._memory)
        guided = (self._guided(logp[:, 0]).cpu().numpy() for logp in heads)
        return [PromptedInference(*row) for row in zip(*guided, strict=True)]

    def _guided(self, logp: Tensor) -> Tensor:
        if self._guidance:
            prompted, neutral = logp.chunk(2)
            logp = (1 + self._guidance) * prompted - self._guidance * neutral
        # Dividing commutes with guidance, up to a constant that normalising removes.
        return (logp / (self.temperature or self._own_temperature or 1.0)).log_softmax(-1)

    def _note_files(self, *files: object) -> None:
        """Count the other files that were loaded as a part of the checkpoint's settings."""
        paths = [Path(x).expanduser() for x in files if isinstance(x, str | os.PathLike)]
        if paths:
            self._config_sha256 = identity_of(self._config_sha256, [*map(file_digest, paths)])


def video_frames(video: Video, most: int, resize: _Resize, from_end: bool = False) -> np.ndarray:
    """Return a video's first or last frames, resized. A file's others are not decoded."""
    if isinstance(video, str | os.PathLike):
        return _read_video(Path(video).expanduser(), most, resize, from_end)
    frames = video if isinstance(video, Iterator) else iter(checked_frames(video, "frame"))
    if not (kept := _keep(map(checked_frames, frames), most, resize, from_end)):
        raise ValueError("The video has no frames.")
    return np.stack(kept)


def _read_video(file: Path, most: int, resize: _Resize, from_end: bool) -> np.ndarray:
    if not file.is_file():
        raise ValueError(f"There is no video file {file}.")
    times_ms = frame_times_ms(file)  # None are listed for containers such as AVI.
    start = max(len(times_ms) - most, 0) if from_end else 0
    with contextlib.closing(read_frames(file, start, times_ms if len(times_ms) else None)) as read:
        kept = _keep(read, most, resize, from_end)
    if len(kept) < max(min(len(times_ms), most), 1):
        raise ValueError(f"{file} is damaged, or is no video: {len(kept)} frames could be read.")
    return np.stack(kept)


def _keep(
    frames: Iterator[np.ndarray], most: int, resize: _Resize, from_end: bool
) -> list[np.ndarray]:
    wanted = frames if from_end else itertools.islice(frames, most)
    return list(collections.deque(map(resize, wanted), most))
