import collections
import socket
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from envwrappers.bridge import wire

numbers = arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes()


@given(
    st.lists(arrays.arrays(numbers, arrays.array_shapes(min_side=0, max_side=3)), max_size=3),
    st.text(),
)
def test_arrays_of_any_type_and_stride_arrive_whole(sent, text):
    sent = [array[::-1].T for array in sent]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        wire.send(ours, wire.encode({"text": text, "nested": [{"arrays": sent}]}))
        message = wire.receive(theirs)
    assert message["text"] == text
    for received, array in zip(message["nested"][0]["arrays"], sent, strict=True):
        np.testing.assert_array_equal(received, array, strict=True)


def test_what_engines_really_return_becomes_plain_data():
    counters = collections.defaultdict(lambda: 0, stone=np.array(2))
    message = {"mined": counters, "names": np.array(["air"]), "x": np.float32(1.5), "pair": (1, 2)}
    expected = {"mined": {"stone": 2}, "names": ["air"], "x": 1.5, "pair": [1, 2]}
    assert wire.as_received(message) == expected


def test_objects_are_refused_and_never_pickled():
    with pytest.raises(TypeError, match="plain data"):
        wire.encode({"engine": object()})


def test_an_absurd_length_or_half_a_message_fails_at_once():
    for content, error in ((struct.pack("<QQ", 2, 2**60), ValueError), (b"\x05\x00", EOFError)):
        ours, theirs = socket.socketpair()
        with ours:
            ours.sendall(content)
        with theirs, pytest.raises(error):
            wire.receive(theirs)
