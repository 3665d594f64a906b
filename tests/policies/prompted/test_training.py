"""The small GROOT's trainer, on episodes that real Doom played."""

import numpy as np
import pytest
import torch

import policies
from crossview.cli import main
from policies.groot.settings import SMALL
from policies.groot.small import Pointing, SmallGrootNetwork
from policies.groot.train import pointing_loss
from policies.training.trainer import seeded
from tests.policies.vpt.tiny import frames


def test_the_pointing_loss_by_hand():
    logits = torch.tensor([[[0.4, 0.1, 0.2, 0.3]] * 2]).log()
    coverage = torch.tensor([[[0, 0.2, 0.6], [0, 0, 0]]])
    places = torch.tensor([9.0, 0.5, 0.1]).view(1, 1, 3, 1).expand(1, 2, 3, 6)
    loss, chosen = pointing_loss(Pointing(logits, places), coverage, torch.full((1, 2, 6), 0.5))
    seen = -0.25 * np.log(0.1) - 0.75 * np.log(0.2) + 10 * 0.75 * 0.4
    assert loss.item() == pytest.approx((seen - np.log(0.3)) / 2)
    assert chosen.tolist() == [[2, 3]]


def test_the_command_trains_every_weight_and_its_checkpoint_plays(tmp_path, capsys):
    flags = "--tasks interact_chest --rounds 1 --episodes-per-round 2 --updates-per-round 12"
    main(["train", "groot", *flags.split(), "--clips-per-update", "2", "--out", str(tmp_path)])
    assert "Saved" in capsys.readouterr().out
    policy, found = policies.load(tmp_path), []
    with seeded(0):
        first = SmallGrootNetwork(SMALL, SMALL.backbone)
    for name, weight in policy.network.named_parameters():
        assert not torch.equal(weight, first.get_parameter(name)), name
    for video in (frames(1), frames(9) // 4):
        found.append(policy.network.encode_reference(torch.tensor(policy.network.resize(video))))
        policy.set_prompt(video=video)
        assert np.exp(policy.infer({"pov": video[0]}).buttons_logp).sum() == pytest.approx(1, 1e-3)
    assert not torch.allclose(*found)
