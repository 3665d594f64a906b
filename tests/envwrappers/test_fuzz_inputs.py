"""Task files, goal files and the bridge's messages: a result, or an error that names the cause."""

import io
import json
import socket
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from envwrappers.bridge import wire
from envwrappers.doom.configs import find_config, game_from_config
from envwrappers.doom.wad import lump_names, pack_wad
from envwrappers.goal_files import read_goal
from envwrappers.images import FORMATS
from envwrappers.unreal import read_cases
from tests.envwrappers.demos.test_fuzz import PIXEL, png_of
from tests.fuzzing import DEEP, damaged, spoilt_json, under_caps, values

PLACES = ("agent_loc", "injured_player_loc", "stretcher_loc", "ambulance_loc")
CASE = {"env_id": "UnrealRescue-Town", "level": 0, "injured_agent_id": 3, "timeout": 60}
CASE |= {"reference_text": ["by a tree"], **{place: [1.5, 2, 3, 0, 90, 0] for place in PLACES}}
WAD = pack_wad([("MAP01", b""), ("TEXTMAP", b"text")])


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs") / "given"


def result_or_none(read, file, content):
    file.write_bytes(content)
    try:
        return read(file)
    except ValueError as error:
        if type(error) is not ValueError or str(file) not in str(error):
            raise
    return None


@given(spoilt_json(CASE))
def test_rescue_cases(file, content):
    for case in result_or_none(read_cases, file, content) or ():
        assert np.isfinite([getattr(case, place) for place in PLACES]).all() and case.timeout > 0


@given(st.data())
def test_doom_configs(file, data):
    stock = find_config("basic").read_bytes()
    keys = ("doom_map", "doom_scenario_path", "episode_timeout", "doom_skill", "available_buttons")
    line = st.builds("\n{} = {}\n".format, st.sampled_from(keys), values)
    added = line.map(lambda text: stock + text.encode(errors="replace"))
    game = result_or_none(game_from_config, file, data.draw(damaged(stock) | added))
    assert game is None or game.get_doom_map()


@given(damaged(WAD))
def test_wads(file, content):
    assert len(result_or_none(lump_names, file, content) or ()) <= len(content) // 16


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(FORMATS), st.data())
def test_goal_files(file, kind, data):
    painted = np.pad(np.full((4, 6), 255, np.uint8), 6)
    Image.fromarray(painted).save(encoded := io.BytesIO(), kind)
    content = data.draw(damaged(encoded.getvalue()))
    goal = result_or_none(lambda image: read_goal(image, image, "mine"), file, content)
    assert goal is None or goal.mask.shape == goal.view.shape[:2]


def received(text, array_bytes=b"", declared=None):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(struct.pack("<QQ", *declared or (len(text), len(array_bytes))))
        ours.sendall(text + array_bytes)
        return wire.receive(theirs)


@given(spoilt_json({"result": {"__array__": ["<i2", [2, 3], 0]}}))
def test_bridge_messages(text):
    try:
        message = received(text, bytes(12))
    except ValueError as error:
        message = None if "A message is damaged" in str(error) else error
    assert len(json.dumps(message, default=np.ndarray.tolist)) < 10_000


def test_input_past_a_limit_is_refused_under_caps(file):
    def refuse_all():
        many_keys = json.dumps({f"key {number}": 0 for number in range(200_000)})
        for read, content, cause in [
            (read_cases, b" " * 4_000_001, "4,000,000 bytes"),
            (read_cases, DEEP.encode(), "100 deep"),
            (read_cases, b'{"level": %b}' % (b"9" * 10**6), "100 digits"),
            (read_cases, many_keys.encode(), "100 keys"),
            (read_cases, json.dumps(CASE | {"reference_text": [0] * 10**6}).encode(), "string"),
            (game_from_config, b"#" * 1_000_001, "1,000,000 bytes"),
            (lump_names, struct.pack("<4sii", b"PWAD", 2**31 - 1, 12), "truncated"),
            (lump_names, struct.pack("<4sii", b"PWAD", 2**20, 12) + bytes(2**24), "000 lumps"),
            (lambda x: read_goal(x, x, "mine"), png_of(PIXEL, 9000), "51,000,000 pixels"),
        ]:
            file.write_bytes(content)
            with pytest.raises(ValueError, match=cause):
                read(file)
        for text, declared, cause in [
            (b"", (2**24 + 1, 0), "JSON of"),
            (b"", (2, 2**63), "over the limit"),
            (b"[" * 50_000, None, "recursion"),
            (b'{"__array__": ["<f8", [1000000, 1000000], 0]}', None, "smaller than requested"),
            (b'{"__array__": ["|O8", [0], 0]}', None, "type or shape"),
        ]:
            with pytest.raises(ValueError, match=cause):
                received(text, declared=declared)

    under_caps(refuse_all)
