"""``crossview train NAME``, for the trainers of an outside package, which is this module."""

from dataclasses import asdict, dataclass
from pathlib import Path

import pytest
import torch

from crossview.cli import main
from policies import checkpoints
from policies.training import Loss, NetworkTrainer, Schedule, fit


@dataclass(frozen=True)
class Settings:
    rounds: int = 2
    """How many rounds to halve the error in."""


class Width(NetworkTrainer):
    """Learns the width of the frames."""

    def __init__(self, width, rounds):
        network = torch.nn.ParameterDict({"width": torch.zeros(())})
        super().__init__(network, [torch.optim.SGD(network.parameters())])
        self.max_gradient_norm, self._width = 1000, width
        self.schedule = Schedule.of_rounds(rounds, 1)

    def batches(self, round):
        return [self._width for _ in round.updates]

    def losses(self, batch):
        error = (self.network["width"] - batch) ** 2 / 2
        yield Loss(error, {"error": error})

    def learning_rate(self, update):
        return 0.5

    def save_policy(self, folder, training):
        checkpoints.write_checkpoint(
            folder, "width", {"training": training}, self.network.state_dict()
        )


def in_a_game(make_env, settings: Settings, out):
    """Learn how wide a game is."""
    with make_env() as env:
        width = env.observation_space["pov"].shape[1]
    return fit(Width(width, settings.rounds), out, asdict(settings))


def from_demos(demos, make_env, out, device):
    assert demos.is_dir() and device == "cpu"
    return in_a_game(make_env, Settings(1), out)


def needs_more(out, optimiser):
    return out


def untyped(out, settings):
    return out


@dataclass
class WithTask:
    task: str = ""


def clashing(make_env, out, settings: WithTask):
    return out


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    names = ("in_a_game", "from_demos", "needs_more", "untyped", "clashing", "absent", "bc")
    (package := tmp_path / "site/width-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: width\nVersion: 1\n")
    points = "".join(f"{name} = {__name__}:{name}\n" for name in names)
    (package / "entry_points.txt").write_text(f"[crossview.trainers]\n{points}")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.chdir(tmp_path)


def learned(run):
    return checkpoints.read_tensors(Path(run, "policy/model.safetensors"))["width"]


def test_its_settings_and_the_game_are_flags(capsys):
    main(["train", "in_a_game", "--task", "mine_coal", "--resolution", "64", "36", "--rounds", "3"])
    assert learned("runs/in_a_game") == 32 + 16 + 8
    assert "Saved runs/in_a_game/policy" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="rounds was 3, not 2"):
        main(["train", "in_a_game", "--task", "mine_coal"])


def test_with_recordings_it_plays_their_game():
    main(
        [
            "record",
            "--task",
            "mine_coal",
            "--episodes",
            "1",
            "--resolution",
            "64",
            "36",
            "--step-limit",
            "2",
            "--out",
            "demos",
        ]
    )
    main(["train", "from_demos", "demos", "--out", "run"])
    assert learned("run") == 32


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("train", ["in_a_game", "rocket2"]),
        ("train in_a_game", ["Learn how wide", "halve", "--env", "--threads"]),
        ("train bc", ["Fine-tune a VPT"]),
    ],
)
def test_help_lists_it_and_ours_keep_their_names(words, shown, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*words.split(), "--help"])
    text = capsys.readouterr().out
    assert all(each in text for each in shown), text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("needs_more", "may take settings.*'optimiser'"),
        ("untyped", "annotate its settings with a dataclass"),
        ("clashing", "has its own task"),
        ("absent", "cannot be imported"),
    ],
)
def test_a_packages_mistake_is_named(name, cause):
    with pytest.raises(SystemExit, match=cause):
        main(["train", name])
