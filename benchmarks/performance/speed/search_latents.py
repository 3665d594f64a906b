"""Makes the latents of real trajectories that the search is timed on, and keeps them in a cache.

The released VPT is not shipped, and vpt-nano's latent has only 128 values. Here are two ways to
1,024, which differ in how many directions the rows really vary in.
"""

from __future__ import annotations

import io

import numpy as np
import platformdirs
import torch
from torch.nn import functional as F

from benchmarks.performance.speed.scripted_play import SMALL_RESOLUTION, scripted_episodes
from envwrappers import IMITATION5
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.progress import track
from policies.encoders import VPTEncoder

FORMAT_VERSION = 1
SIZE = 1024

_SEEDS_PER_PART = 10_000
_MIDDLE_CELLS = np.s_[..., 1:5, 2:10]  # Of 6 down and 12 across, with 32 channels each.


def widened_latents(part: np.ndarray) -> np.ndarray:
    """Pass vpt-nano's latents through VPT's last unit and norm, at 1x's width, seeded at random."""
    latents = torch.tensor(part[:, :-SIZE]).float()
    weights = torch.randn(SIZE, latents.shape[1], generator=torch.Generator().manual_seed(0))
    hidden = F.linear(F.layer_norm(latents, latents.shape[1:]), weights).relu()
    return F.layer_norm(hidden, [SIZE]).half().numpy()


def convolution_features(part: np.ndarray) -> np.ndarray:
    """Return the middle 8 by 4 cells of vpt-nano's last 32 feature maps, as they are."""
    return part[:, -SIZE:]


def encoded_parts(parts: range, rows_per_part: int) -> list[np.ndarray]:
    """Return what the two above take. A part is episodes of one task, on seeds of its own."""
    encoder = VPTEncoder.load("vpt-nano")
    name = f"v{FORMAT_VERSION}-{encoder.identity[:24]}"
    folder = platformdirs.user_cache_path("crossview") / "speed" / name
    folder.mkdir(parents=True, exist_ok=True)
    files = {part: folder / f"{part}-{rows_per_part}.npy" for part in parts}
    missing = [part for part, file in files.items() if not file.exists()]
    for part in track(missing, "Playing Doom for the search"):
        content = io.BytesIO()
        np.save(content, _encode_part(encoder, part, rows_per_part))
        write_atomically(files[part], content.getvalue())
    return [np.load(file, mmap_mode="r") for file in files.values()]


def _encode_part(encoder: VPTEncoder, part: int, rows: int) -> np.ndarray:
    """Return float16 rows of the latent, and then the convolution features."""
    features: list[torch.Tensor] = []

    def keep(_: object, __: object, maps: torch.Tensor) -> None:
        features.append(maps[_MIDDLE_CELLS].flatten(1))

    task = IMITATION5[part % len(IMITATION5)]
    episodes = scripted_episodes(task, part * _SEEDS_PER_PART, rows, SMALL_RESOLUTION)
    with encoder.network.get_submodule("img_process.cnn.stacks").register_forward_hook(keep):
        latents = [encoder.encode(frames) for frames in episodes]
    return np.hstack([np.concatenate(latents), torch.cat(features).numpy()]).astype(np.float16)
