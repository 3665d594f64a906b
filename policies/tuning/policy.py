"""What the policies of BC and GAIL have in common."""

from __future__ import annotations

from pathlib import Path
from typing import Self

import torch

from policies import checkpoints
from policies.fast.precision import Precision
from policies.vpt.policy import VPTPolicy


class TunedPolicy(VPTPolicy):
    """Opens only its own method's checkpoints, so that an untuned VPT never passes for one."""

    @classmethod
    def load(
        cls,
        source: str | Path = "",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
        temperature: float | None = None,
    ) -> Self:
        """Open a run's folder, its checkpoint or a hub id.

        Args:
            temperature: in place of the checkpoint's; 0 takes the likeliest action.
        """
        name = cls.policy_name
        advice = f"Make one with `crossview train {name} FOLDER`, and give its folder."
        if source == "" or (source == name and not Path(name).exists()):
            raise checkpoints.CheckpointError(name, f"no {name} policy is shipped. {advice}")
        path = checkpoints.locate(source)
        if not path.is_dir() or checkpoints.read_config(path).get("policy") != name:
            raise checkpoints.CheckpointError(source, f"it is not a {name} policy. {advice}")
        return super().load(path, device, precision, temperature)
