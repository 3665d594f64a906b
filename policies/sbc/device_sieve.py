"""Rules rows out on a GPU, which has the bandwidth to measure them all."""

from __future__ import annotations

import numpy as np
import torch

_VALUES_AT_ONCE = 2**25  # Their differences take 128 MB.


class DeviceSieve:
    """Holds a copy of the rows on a torch device, in their own precision."""

    def __init__(self, latents: np.ndarray, device: torch.device) -> None:
        self._device = device
        count, size = latents.shape
        stride = max(_VALUES_AT_ONCE // size, 1)
        self._parts = [
            torch.from_numpy(np.array(latents[start : start + stride])).to(device)
            for start in range(0, count, stride)
        ]
        # Summed in float32 in any order, a distance is within half of this of the true one.
        self._allowance = 1 + 2 * (size + 1) * float(np.finfo(np.float32).eps)

    @torch.inference_mode()
    def contenders(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        wanted = torch.from_numpy(query).to(self._device)
        rough = torch.cat([torch.linalg.vector_norm(x - wanted, 1, dim=1) for x in self._parts])
        chosen = torch.from_numpy(rows).to(self._device)
        rough = rough[chosen].nan_to_num(torch.inf, torch.inf)
        return chosen[rough <= rough.min() * self._allowance].cpu().numpy()
