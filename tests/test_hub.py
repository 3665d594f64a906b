"""A hub that answers wrongly must not fail a test of something else."""

import huggingface_hub
import huggingface_hub.constants
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from policies import CheckpointError, checkpoints
from tests import hub


def test_tests_never_ask_the_hub():
    assert huggingface_hub.constants.HF_HUB_OFFLINE
    with pytest.raises(CheckpointError, match="HF_HUB_OFFLINE"):
        checkpoints.locate("lab/absent")


@pytest.mark.parametrize(("wrong_answers", "requests"), [(0, 1), (1, 2), (9, 3)])
def test_a_download_is_tried_three_times(wrong_answers, requests, monkeypatch, capsys):
    asked = []

    def answer(hub_id, file):
        asked.append(hub_id)
        if len(asked) <= wrong_answers:
            raise LocalEntryNotFoundError("404 Not Found")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", answer)
    monkeypatch.setattr(hub, "PAUSES_S", (0,) * len(hub.PAUSES_S))
    hub.download("lab/model", "config.json")
    assert asked == ["lab/model"] * requests
    assert capsys.readouterr().err.count("lab/model: 404") == min(wrong_answers, requests)


def test_only_a_model_without_weights_on_disk_is_skipped(tmp_path, monkeypatch):
    snapshot = hub.empty_snapshot("lab/model", tmp_path, monkeypatch)
    (snapshot / "config.json").touch()
    with pytest.raises(pytest.skip.Exception, match="There is no lab/model"):
        hub.require("lab/model")
    (snapshot / "model.safetensors").touch()
    monkeypatch.setattr(pytest, "skip", pytest.fail)
    hub.require("lab/model")
