"""PPO's actor: the rows of VPT's own action head that the repertoire needs."""

from __future__ import annotations

from typing import Any

import torch
from stable_baselines3.common.distributions import MultiCategoricalDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from policies.gail.repertoire import Repertoire
from policies.vpt.network import VPTNetwork

_CRITIC_WIDTHS = [128, 128]
_NEVER_LOGIT = -1e4


class _GatedChoice(MultiCategoricalDistribution):
    """Leaves out the camera's term when the buttons hold it still, since it is then only noise."""

    def __init__(self, repertoire: Repertoire) -> None:
        super().__init__([len(repertoire.buttons), len(repertoire.cameras)])
        self._moves_camera = torch.from_numpy(repertoire.moves_camera)

    def log_prob(self, actions: Tensor) -> Tensor:
        button, camera = actions.long().unbind(-1)
        buttons, cameras = self.distribution
        moves = self._moves_camera.to(button.device)[button]
        return buttons.log_prob(button) + moves * cameras.log_prob(camera)


class HeadActorCritic(ActorCriticPolicy):
    """A linear actor that starts as the network's head, and a new critic."""

    def __init__(
        self, *args: Any, network: VPTNetwork, repertoire: Repertoire, **kwargs: Any
    ) -> None:
        kwargs.update(net_arch={"pi": [], "vf": _CRITIC_WIDTHS}, activation_fn=nn.ReLU)
        super().__init__(*args, **kwargs)
        self.action_dist = _GatedChoice(repertoire)
        self._temperature = network.settings.temperature or 1.0
        self._parts = [
            (network.head.buttons, torch.from_numpy(repertoire.buttons)),
            (network.head.camera, torch.from_numpy(repertoire.cameras)),
        ]
        with torch.no_grad():
            for name, parameter in self.action_net.named_parameters():
                rows = [layer.get_parameter(name)[classes] for layer, classes in self._parts]
                parameter.copy_(torch.cat(rows) / self._temperature)
            self.value_net.weight.zero_()  # Rewards are centred, so zero is the best first guess.

    @torch.no_grad()
    def write_head(self) -> None:
        """Make the network's own head act as this actor does, never choosing another class."""
        sizes = [len(classes) for _, classes in self._parts]
        for name, unused in (("weight", 0), ("bias", _NEVER_LOGIT)):
            learned = self.action_net.get_parameter(name).split(sizes)
            for (layer, classes), rows in zip(self._parts, learned, strict=True):
                whole = layer.get_parameter(name).fill_(unused * self._temperature)
                whole[classes] = rows.to(whole.device) * self._temperature
