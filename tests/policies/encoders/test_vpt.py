import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from policies import VPTEncoder
from policies.encoders import load_encoder
from policies.vpt.loading import save_network
from tests.policies.vpt import tiny

SMALL = replace(tiny.SETTINGS, image_size=(20, 9))


@pytest.fixture(scope="module")
def encoder():
    return VPTEncoder(tiny.network(SMALL))


@settings(max_examples=20)
@given(cuts=st.lists(st.integers(0, 9), max_size=4).map(sorted), restart=st.integers(0, 9))
def test_chunks_and_restarts_equal_encoding_each_episode_whole(encoder, cuts, restart):
    frames, state, parts = tiny.frames(2, 9), None, []
    for part in np.split(frames[:, :restart], cuts, axis=1):
        latent, state = encoder.advance(part, state)
        parts.append(latent)
    parts.append(encoder.advance(frames[:, restart:], encoder.forget(state, [False, True]))[0])
    restarted = np.concatenate([*map(encoder.encode, np.split(frames[1], [restart]))])
    expected = [encoder.encode(frames[0]), restarted]
    np.testing.assert_allclose(np.concatenate(parts, axis=1), expected, 0, 1e-4)


def test_a_state_can_be_used_twice(encoder):
    _, state = encoder.advance(tiny.frames(1, 4))
    first, _ = encoder.advance(tiny.frames(1, 2), state)
    forgotten, _ = encoder.advance(tiny.frames(1, 2), encoder.forget(state, [True]))
    np.testing.assert_array_equal(encoder.advance(tiny.frames(1, 2), state)[0], first)
    assert np.abs(forgotten - first).max() > 0.01


def test_a_long_video_is_never_held_or_run_whole(encoder):
    frames, made, alive, passes = tiny.frames(500), [], [], []

    def stream():
        for frame in map(np.copy, frames):
            made.append(weakref.ref(frame))
            alive.append(sum(each() is not None for each in made))
            yield frame

    with encoder.network.register_forward_pre_hook(lambda _, x: passes.append(x[0].shape[1])):
        streamed, (advanced, _) = encoder.encode(stream()), encoder.advance(frames[None])
    assert max(alive) <= 128 and max(passes) <= 64
    assert streamed.dtype == np.float32 and streamed.shape == (500, 16)
    with torch.no_grad():
        whole, _ = encoder.network(torch.tensor(encoder.network.resize(frames[None])))
    np.testing.assert_allclose([streamed, advanced[0]], whole.expand(2, -1, -1), 0, 1e-4)


def test_flipped_and_read_only_frames_are_accepted(encoder):
    flipped = tiny.frames(3)[..., ::-1]
    flipped.flags.writeable = False
    np.testing.assert_array_equal(encoder.encode(flipped), encoder.encode(flipped.copy()))


@pytest.mark.parametrize(
    "frames",
    [
        tiny.frames(),
        tiny.frames(1, 2),
        tiny.frames(2) / 255,
        tiny.frames(2).transpose(0, 3, 1, 2),
        tiny.frames(2)[:, :0],
        "video.mp4",
    ],
    ids=["one frame", "rows", "floats", "channels first", "no pixels", "a path"],
)
def test_anything_but_a_stack_of_rgb_frames_is_refused(encoder, frames):
    with pytest.raises(ValueError, match=r"uint8 RGB, \(step, height, width, 3\)"):
        encoder.encode(frames)


def test_a_state_for_other_rows_is_refused(encoder):
    _, state = encoder.advance(tiny.frames(2, 1))
    with pytest.raises(ValueError, match="3 rows with a state for 2"):
        encoder.advance(tiny.frames(3, 1), state)
    with pytest.raises(ValueError, match="2 booleans"):
        encoder.forget(state, [1])


def test_the_identity_changes_with_whatever_changes_the_latents(encoder):
    nudged, other_head = tiny.network(SMALL), tiny.network(replace(SMALL, temperature=5))
    with torch.no_grad():
        nudged.final_ln.bias[0] += 0.01
        other_head.head.camera.bias += 1
    others = [
        VPTEncoder(nudged),
        VPTEncoder(tiny.network(replace(SMALL, antialias=True))),
        VPTEncoder(tiny.network(replace(SMALL, image_size=(21, 9)))),
        VPTEncoder(tiny.network(SMALL), precision="int8"),
    ]
    assert len({each.identity for each in (encoder, *others)}) == 5
    assert VPTEncoder(other_head).identity == encoder.identity


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precisions_stay_close(encoder, tmp_path, precision):
    save_network(encoder.network, tmp_path)
    exact = encoder.encode(tiny.frames(8))
    rough = load_encoder(tmp_path, precision=precision).encode(tiny.frames(8))
    assert rough.dtype == np.float32
    assert 0 < np.abs(rough - exact).mean() < 0.2 * np.abs(exact).mean()


def test_an_encoder_is_its_own_source(encoder):
    assert load_encoder(encoder) is encoder
