import torch

from policies.training.runs import Run
from policies.vpt.loading import save_network
from policies.vpt.network import VPTNetwork
from policies.vpt.settings import VPTSettings


def save_tiny_vpt(folder):
    """A tiny untrained VPT, with a head that is far from uniform."""
    sizes = {"channels": (4,), "width": 32, "heads": 2, "layers": 1, "window": 8}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = VPTNetwork(VPTSettings(**sizes, image_size=(8, 4), temperature=2.0))
        for parameter in network.head.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
    save_network(network, folder)
    return folder


def interrupt_second_round(monkeypatch):
    """Press Ctrl-C once, when the second round has been learned but not saved."""
    finish = Run.finish_round

    def interrupted(run, record):
        if run.log:
            monkeypatch.setattr(Run, "finish_round", finish)
            raise KeyboardInterrupt
        return finish(run, record)

    monkeypatch.setattr(Run, "finish_round", interrupted)
