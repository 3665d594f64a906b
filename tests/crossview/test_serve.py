import signal

import pytest

import policies
from crossview import cli
from envwrappers.codec import encode_action
from tests.policies.rocket2.test_step import observation


def while_serving(arguments, work, monkeypatch, capsys):
    """Return what ``work(address)`` does, in the place of the wait for Ctrl-C."""
    results = []

    def pause():
        results.append(work(capsys.readouterr().out.split()[3]))
        raise KeyboardInterrupt

    monkeypatch.setattr(signal, "pause", pause)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    cli.main(["serve", "--port", "0", *arguments.split()])
    return results[0]


def test_the_printed_address_plays_with_the_options_and_is_known_by_them(monkeypatch, capsys):
    def play(address):
        remote = policies.load(address)
        return encode_action(remote.act(observation(0, 1))), remote.checkpoint_identity

    (action, greedy), (_, plain), (_, again) = (
        while_serving(arguments, play, monkeypatch, capsys)
        for arguments in ("nano --policy-options temperature=0", "nano", "nano")
    )
    assert action == encode_action(policies.load("nano", temperature=0).act(observation(0, 1)))
    assert greedy != plain == again


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("teacher --port 0", "cannot be served"),
        ("nanno --port 0", "no such file"),
        ("nano --port 70000", "--port is from"),
        ("nano --max-message-mib 999", "from 1 to 256"),
    ],
)
def test_mistakes_are_named(arguments, cause, capsys):
    with pytest.raises(SystemExit) as failure:
        cli.main(["serve", *arguments.split()])
    assert cause in f"{failure.value} {capsys.readouterr().err}"
