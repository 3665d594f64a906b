import functools
import itertools

import pytest
from Xlib.display import Display

from tests.envwrappers.desktop.harness import ToyGame, private_display


@pytest.fixture
def display():
    with private_display() as display:
        yield display


@pytest.fixture
def start_game(display, tmp_path):
    logs = (tmp_path / f"{number}.jsonl" for number in itertools.count())
    return lambda **options: ToyGame(display, next(logs), **options)


@pytest.fixture
def x_server(display):
    """The tests' own connection to the display."""
    connection = Display(display.environment["DISPLAY"])
    yield connection
    connection.close()


@pytest.fixture
def anything_held(x_server):
    """Asks the X server itself whether a key or a mouse button is down."""
    return functools.partial(_anything_held, x_server)


def _anything_held(x_server):
    return any(x_server.query_keymap()) or x_server.screen().root.query_pointer().mask != 0
