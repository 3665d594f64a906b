"""Downloads the tests' models, once: ``python -m tests.hub``.

Every load by name asks the hub for its newest revision, and one wrong answer fails that load even
with the model on disk. So the tests run offline, on what this has downloaded.
"""

import sys
import time

import huggingface_hub
import huggingface_hub.constants
import huggingface_hub.errors
import pytest

from policies.encoders.dino import PRESET_HUB_ID as DINOV2
from policies.prompting.owl import OWL_HUB_ID as OWL_VIT
from policies.prompting.segmenter import SEGMENTER_HUB_ID as SAM2
from policies.rocket2.training.start import MASK_BACKBONE as VIT_TINY
from policies.rocket2.training.start import VIEW_BACKBONE as VIT_BASE

_NETWORK = ("config.json", "model.safetensors")
_PROCESSOR = ("preprocessor_config.json",)
_TOKENIZER = ("merges.txt", "special_tokens_map.json", "tokenizer_config.json", "vocab.json")
_FILES = {
    DINOV2: (*_NETWORK, *_PROCESSOR),
    OWL_VIT: (*_NETWORK, *_PROCESSOR, *_TOKENIZER),
    SAM2: (*_NETWORK, *_PROCESSOR, "processor_config.json", "video_preprocessor_config.json"),
    VIT_BASE: _NETWORK,
    VIT_TINY: _NETWORK,
}
PAUSES_S = (0, 5, 20)


def download(hub_id, file):
    for pause_s in PAUSES_S:
        time.sleep(pause_s)
        try:
            huggingface_hub.hf_hub_download(hub_id, file)
            return
        except (huggingface_hub.errors.HfHubHTTPError, FileNotFoundError) as error:
            print(f"The hub did not supply {hub_id}: {error}", file=sys.stderr)


def require(hub_id):
    """Skip the test without the model. This avoids our loaders, whose bugs must still fail."""
    if not isinstance(huggingface_hub.try_to_load_from_cache(hub_id, "model.safetensors"), str):
        pytest.skip(f"There is no {hub_id}; `make test` downloads it if the hub supplies it.")


def empty_snapshot(hub_id, cache, monkeypatch):
    """Move the hub's cache to a folder, and return where this model's files belong in it."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    repository, revision = cache / f"models--{hub_id.replace('/', '--')}", "a" * 40
    (snapshot := repository / "snapshots" / revision).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    return snapshot


if __name__ == "__main__":
    for model, files in _FILES.items():
        for each in files:
            download(model, each)
