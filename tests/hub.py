"""Downloads the tests' models, once: ``python -m tests.hub``.

Every load by name asks the hub for its newest revision, and one wrong answer fails that load even
with the model on disk. So the tests run offline, on what this has downloaded.
"""

import sys
import time

import huggingface_hub
import huggingface_hub.errors
import pytest

DINOV2 = "facebook/dinov2-small"
OWL_VIT = "google/owlvit-base-patch32"
SAM2 = "facebook/sam2.1-hiera-tiny"

_FILES = ["*.json", "merges.txt", "model.safetensors"]
PAUSES_S = (0, 5, 20)


def download(hub_id):
    for pause_s in PAUSES_S:
        time.sleep(pause_s)
        try:
            huggingface_hub.snapshot_download(hub_id, allow_patterns=_FILES)
            return
        except (huggingface_hub.errors.HfHubHTTPError, FileNotFoundError) as error:
            print(f"The hub did not supply {hub_id}: {error}", file=sys.stderr)


def require(hub_id):
    """Skip the test without the model. This uses none of our code, whose bugs must still fail."""
    if not isinstance(huggingface_hub.try_to_load_from_cache(hub_id, "model.safetensors"), str):
        pytest.skip(f"There is no {hub_id}; `make test` downloads it if the hub supplies it.")


if __name__ == "__main__":
    for each in (DINOV2, OWL_VIT, SAM2):
        download(each)
