"""The shipped networks' feature maps, as encoders."""

import shutil

import numpy as np
import pytest

from policies import CheckpointError, SBCPolicy
from policies.encoders import load_encoder
from tests import hub
from tests.envwrappers.demos.harness import turning_lines, write_segment


@pytest.fixture(params=[("vpt-nano-maps", (32, 6, 12)), ("small", (64, 4, 10))], ids=str)
def maps(request):
    hub.require(hub.VIT_TINY)
    return load_encoder(request.param[0]), request.param[1]


def test_a_change_shows_in_the_cells_where_it_is_and_leaves_no_memory(maps):
    encoder, shape = maps
    frames = np.full((4, 144, 256, 3), (60, 140, 50), np.uint8)
    frames[1, 50:90, 10:40] = frames[2, 50:90, 216:246] = (220, 20, 20)
    plain, left, right, again = encoder.encode(frames)[:, : np.prod(shape)].reshape(4, *shape)
    columns = [np.abs(each - plain).sum((0, 1)).argmax() / shape[2] for each in (left, right)]
    assert columns[0] < 0.25 and columns[1] >= 0.75
    np.testing.assert_allclose(again, plain, atol=1e-4)


def test_the_crosshair_has_maps_of_its_own_before_the_scaled_latent():
    frames = np.random.default_rng(0).integers(256, size=(3, 144, 256, 3), dtype=np.uint8)
    encoder = load_encoder("vpt-nano-maps")
    _, middle, latent = np.split(encoder.encode(frames), [2304, 4608], axis=1)
    np.testing.assert_allclose(
        middle, encoder.encode(frames[:, 48:96, 80:176])[:, :2304], atol=1e-4
    )
    np.testing.assert_allclose(latent / 48, load_encoder("vpt-nano").encode(frames), atol=1e-4)


def test_a_saved_agent_opens_elsewhere_and_carries_only_small(maps, tmp_path):
    encoder, _ = maps
    write_segment(tmp_path / "demos/one", turning_lines(8))
    made = SBCPolicy.from_demos(tmp_path / "demos", encoder, index=tmp_path / "index")
    made.save(tmp_path / "agent")
    moved = shutil.move(tmp_path / "agent", tmp_path / "moved")
    assert SBCPolicy.load(moved).encoder.identity == encoder.identity
    assert (moved / ".encoder").exists() == (encoder.source != "vpt-nano-maps")


def test_a_pointer_network_is_no_encoder():
    with pytest.raises(CheckpointError, match="pointer network"):
        load_encoder("nano")
