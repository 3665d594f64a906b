"""BC's gradient steps, and the state that resumes them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from envwrappers.codec import STILL_CAMERA_INDEX
from policies.bc.batches import Batch
from policies.bc.policy import POLICY_NAME
from policies.bc.settings import BCSettings
from policies.blocks.temporal import Memory
from policies.fast.precision import flushing_denormals
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup
from policies.training.learner import NetworkLearner
from policies.tuning.settings import rate_at_width
from policies.vpt.loading import save_network
from policies.vpt.network import VPTNetwork

_WARM_UP_SHARE = 0.05


class Learner(NetworkLearner[VPTNetwork]):
    """In a group, each process keeps to its share of the lanes, and holds only their memory."""

    def __init__(
        self,
        network: VPTNetwork,
        settings: BCSettings,
        device: torch.device,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        network.to(device).train().requires_grad_()
        self._peak_rate = rate_at_width(settings.learning_rate, network.settings.width)
        parameters = list(network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [x for x in parameters if x.ndim > 1]},
            {"params": [x for x in parameters if x.ndim <= 1], "weight_decay": 0},
        ]
        optimiser = torch.optim.AdamW(
            groups, self._peak_rate, (0.9, 0.98), weight_decay=settings.weight_decay, fused=True
        )
        super().__init__(network, [optimiser], settings.precision, group)
        self._memory: Memory | None = None

    @flushing_denormals()
    def update(self, batch: Batch, share_done: float) -> dict[str, float]:
        """Take a gradient step, and return measurements that are sums over the group's steps."""
        frames, actions, real, first = (torch.from_numpy(x).to(self.device) for x in batch)
        memory = self._memory and self._memory.forgetting(first)
        with self._autocast:
            latent, self._memory = self.network(frames, memory)
            buttons_logp, camera_logp = self.network.log_probs(latent[real])
        buttons, camera = actions[real].unbind(-1)
        # A still camera is already told by the button class, so its own term is left out.
        loss = nn.functional.nll_loss(buttons_logp, buttons, reduction="sum")
        loss = loss + nn.functional.nll_loss(
            camera_logp, camera, reduction="sum", ignore_index=STILL_CAMERA_INDEX
        )
        (loss / self.group.sum(loss.new_tensor(real.numel()))).backward()
        share = min(share_done / _WARM_UP_SHARE, (1 - share_done) / (1 - _WARM_UP_SHARE))
        self._step(self._peak_rate * share)
        right = buttons_logp.argmax(-1) == buttons
        sums = {"loss": loss, "buttons_accuracy": right.sum(), "steps": real.sum()}
        return self.group.sum_figures({name: value.item() for name, value in sums.items()})

    def state_dict(self) -> dict[str, Any]:
        """Return a state with every lane's memory, so that any number of processes can take it."""
        memory = None
        if self._memory:
            blocks = tuple((self._of_all(k), self._of_all(v)) for k, v in self._memory.blocks)
            memory = blocks, self._of_all(self._memory.age)
        return {**super().state_dict(), "memory": memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if state["memory"]:
            blocks, age = state["memory"]
            own_blocks = tuple((self._own(k), self._own(v)) for k, v in blocks)
            self._memory = Memory(own_blocks, self._own(age))

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, policy=POLICY_NAME, training=training)

    def _of_all(self, lanes: Tensor) -> Tensor:
        return torch.cat(self.group.gather(lanes.cpu()))

    def _own(self, lanes: Tensor) -> Tensor:
        return lanes[self.group.shard(len(lanes))].to(self.device)
