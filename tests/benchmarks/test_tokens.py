"""A served policy's token reaches its class, and nothing that is written or shown."""

import json
import sys
import types

import pytest

import policies
from benchmarks import interaction12
from envwrappers.runtime.addresses import without_tokens
from envwrappers.runtime.commands import reporting_errors

ADDRESS = "ws://policy.invalid:8765/?token=s3cr-et_"


@pytest.fixture
def opened(monkeypatch):
    """Stands in for the client, so that nothing is connected to."""
    sources = []

    class Client(policies.RandomPolicy):
        @classmethod
        def load(cls, source):
            sources.append(source)
            return cls()

    monkeypatch.setitem(sys.modules, "policies.served", types.SimpleNamespace(ServedPolicy=Client))
    return sources


@pytest.mark.parametrize(
    "address", ["ws://h:1/s3cr", "ws://h:1?token=a,s3cr", "WSS://u:s3cr@h:1", "ws://h:1/#s3cr"]
)
def test_a_token_goes_wherever_it_stands(address):
    text = without_tokens(json.dumps({"title": f"With {address}.", address: 1}))
    bare = address.partition("//")[0] + "//h:1"
    assert json.loads(text) == {"title": f"With {bare}.", bare: 1}


def test_a_benchmark_writes_no_token(opened, tmp_path, capsys):
    flags = "--task mine_coal --episodes 1 --step-limit 2 --no-controls --workers 1"
    interaction12.main(["--policy", ADDRESS, "--out", str(tmp_path), *flags.split()])
    assert opened == [ADDRESS]
    texts = [*capsys.readouterr(), *(file.read_text() for file in tmp_path.iterdir())]
    assert len(texts) >= 5 and not any("s3cr" in text for text in texts)
    assert "ws://policy.invalid:8765" in (tmp_path / "report.html").read_text()


def test_an_error_shows_no_token():
    with pytest.raises(SystemExit, match=r"invalid:8765 changed$"), reporting_errors():
        raise ValueError(f"{ADDRESS} changed")
