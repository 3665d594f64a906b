import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def private_settings(tmp_path_factory, monkeypatch):
    """Keep the interpreters that a developer has had remembered out of the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))


@pytest.fixture(scope="session")
def golden():
    reference = os.environ.get("CROSSVIEW_REFERENCE")
    if not reference:
        pytest.skip("Set CROSSVIEW_REFERENCE to the folder that holds golden/.")
    return Path(reference) / "golden"


@pytest.fixture(scope="session")
def engines_python():
    """The Python that has an old numpy and the engines' own Python layers."""
    python = ROOT / ".venv-engines/bin/python"
    if not python.exists():
        pytest.skip("`make test` builds the engines' environment.")
    return python
