"""Encoding a video at each precision, against torch taking it frame by frame in float32."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, get_args

import numpy as np
import torch

from benchmarks.performance.speed.scripted_play import SMALL_RESOLUTION, scripted_episodes
from benchmarks.performance.speed.timing import Conditions, Row, median_ms
from envwrappers.base import DEFAULT_RESOLUTION
from policies import LatentIndex, VPTEncoder
from policies.fast.precision import Precision, is_native
from policies.vpt import VPTSettings
from policies.vpt.loading import load_network
from policies.vpt.network import VPTNetwork

_Advance = Callable[[np.ndarray, Any], tuple[np.ndarray, Any]]

_TARGET = 2.5
_TASK = "harvest_log"
_FRAMES_PER_ROUND = 32  # As many as S-BC's indexing hands over at a time.
_SMALL = VPTSettings((16, 16), width=32, heads=2, layers=1, image_size=(16, 16))


def measure(conditions: Conditions) -> Iterator[Row]:
    """Random weights take as long as the released ones. What rounding does needs trained ones."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        full_size = VPTNetwork(_SMALL if conditions.small else VPTSettings())
    video = _video(2 if conditions.small else 6, DEFAULT_RESOLUTION)
    yield from _rows("VPT 1x", full_size, video, conditions.device, trained=False)
    video = video if conditions.small else _video(64, SMALL_RESOLUTION)
    yield from _rows("vpt-nano", load_network("vpt-nano"), video, conditions.device, trained=True)


def _video(rounds: int, resolution: tuple[int, int]) -> np.ndarray:
    """Return episodes end to end, as (round, 1, step, height, width, 3)."""
    episodes = scripted_episodes(_TASK, 0, rounds * _FRAMES_PER_ROUND, resolution)
    frames = np.stack([frame for episode in episodes for frame in episode])
    return frames.reshape(rounds, 1, _FRAMES_PER_ROUND, *frames.shape[1:])


def _rows(
    name: str, network: VPTNetwork, video: np.ndarray, device: str, trained: bool
) -> Iterator[Row]:
    precisions = [x for x in get_args(Precision) if x != "int8" or device == "cpu"]
    plain = _Playback(_frame_by_frame(copy.deepcopy(network), device), video)
    fast = {
        x: _Playback(VPTEncoder(copy.deepcopy(network), device=device, precision=x).advance, video)
        for x in precisions
    }
    times_ms = median_ms(f"Encoding, {name}", {"plain": plain, **fast}, len(video) - 1)
    for precision, playback in fast.items():
        agreement = _compare_latents(plain.latents, playback.latents)
        if trained:
            agreement += f"; {_compare_actions(network, plain.latents, playback.latents)}"
        if is_emulated := not is_native(precision, torch.device(device)):
            agreement = f"emulated, as the device has no {precision}; {agreement}"
        yield Row(
            f"Encoding with {name}, {precision}",
            "frame",
            times_ms["plain"] / _FRAMES_PER_ROUND,
            times_ms[precision] / _FRAMES_PER_ROUND,
            None if trained or is_emulated else _TARGET,
            agreement,
        )


class _Playback:
    """Encodes each round's frames, with the memory of the rounds before."""

    def __init__(self, advance: _Advance, video: np.ndarray) -> None:
        self._advance = advance
        self._video = video
        self._state: Any = None
        self._chunks: list[np.ndarray] = []

    def __call__(self, number: int) -> None:
        (chunk,), self._state = self._advance(self._video[number], self._state)
        self._chunks.append(chunk)

    @property
    def latents(self) -> np.ndarray:
        return np.concatenate(self._chunks)


def _frame_by_frame(network: VPTNetwork, device: str) -> _Advance:
    network.eval().to(device)

    @torch.inference_mode()
    def advance(frames: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        latents = []
        for frame in np.split(frames, frames.shape[1], axis=1):
            latent, memory = network(torch.as_tensor(network.resize(frame), device=device), memory)
            latents.append(latent.cpu().numpy())
        return np.concatenate(latents, axis=1), memory

    return advance


def _compare_latents(plain: np.ndarray, fast: np.ndarray) -> str:
    """The second half of each one's latents searches its own first half."""

    def neighbours(latents: np.ndarray) -> list[int]:
        indexed, queries = np.split(latents, 2)
        index = LatentIndex(indexed)
        return [index.nearest(query)[0] for query in queries]

    moved = np.abs(fast - plain).mean() / np.abs(plain).mean()
    same = np.equal(neighbours(plain), neighbours(fast))
    return f"latents move by {moved:.1e} of their size; {same.sum()} of {len(same)} neighbours stay"


@torch.inference_mode()
def _compare_actions(network: VPTNetwork, plain: np.ndarray, fast: np.ndarray) -> str:
    """Both go through the float32 heads. The distance is total variation, averaged over frames."""
    heads = zip(*(network.log_probs(torch.from_numpy(x)) for x in (plain, fast)), strict=True)
    buttons, camera = (float((a.exp() - b.exp()).abs().sum(-1).mean()) / 2 for a, b in heads)
    return f"the buttons' distribution moves by {buttons:.1e} and the camera's by {camera:.1e}"
