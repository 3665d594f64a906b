"""The Molmo pointer, against a loopback server."""

import socket

import numpy as np
import pytest

from envwrappers import GoalNotFound
from policies.prompting import EndpointError, GoalPrompter, MolmoPointer, PromptSettings
from tests.policies.prompting.harness import MODEL, MarksAsMask, molmo_server, point

IMAGE = np.random.default_rng(0).integers(256, size=(20, 40, 3), dtype=np.uint8)


@pytest.fixture
def server(monkeypatch):
    with molmo_server(monkeypatch) as server:
        yield server


def test_words_and_the_exact_image_go_out_and_a_goal_comes_back(server, monkeypatch):
    monkeypatch.setenv("CROSSVIEW_MOLMO_API_KEY", "sesame\n")
    server.models, server.answers = ["llama", MODEL], [point(25.0, 50.0)]
    prompter = GoalPrompter(PromptSettings(molmo_url=server.url), segmenter=MarksAsMask())
    for _ in range(2):
        goal = prompter.from_text(IMAGE, " the\ncafé ", "use")
    assert np.argwhere(goal.mask).tolist() == [[10, 10]] and goal.interaction.name == "USE"
    assert [each.path for each in server.requests] == ["/v1/models", *["/v1/chat/completions"] * 2]
    chat = server.chats[0]
    assert (chat.question, chat.key) == ("pinpoint the café", "Bearer sesame")
    assert chat.body["model"] == MODEL
    np.testing.assert_array_equal(chat.image, IMAGE)


@pytest.mark.parametrize(
    ("answer", "click"),
    [
        (point(100, 100.0), (39, 19)),
        ('Counting the <points x1="10.0" y1="75.0" x2="80.0" y2="5.0" alt="a">a</points>', (4, 15)),
        ('<points coords="1 1 050 250 2 900 900">cows</points>', (2, 5)),
    ],
)
def test_each_form_of_answer_gives_its_first_point(server, answer, click):
    server.answers = [answer]
    assert MolmoPointer(server.url).locate(IMAGE, "a cow").clicks == (click,)


def test_a_large_image_is_sent_smaller_and_the_click_is_on_the_original(server):
    server.answers = [point(50, 50)]
    marks = MolmoPointer(server.url).locate(np.zeros((20, 3072, 3), np.uint8), "a cow")
    assert server.chats[0].image.shape == (10, 1536, 3) and marks.clicks == ((1536, 10),)


@pytest.mark.parametrize("ending", ["/", "/chat/completions", " "])
def test_an_address_may_be_pasted_in_several_forms(server, ending):
    server.answers = [point(0, 0)]
    MolmoPointer(server.url + ending, "mine").locate(IMAGE, "a cow")
    assert [(each.path, each.key) for each in server.requests] == [("/v1/chat/completions", None)]


def test_nothing_found_is_said_in_molmos_words(server):
    with pytest.raises(GoalNotFound, match=r"Nothing found for 'a cow'.*There are none"):
        MolmoPointer(server.url).locate(IMAGE, "a cow")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, b"sesame is not a key"), r"401: '\*\*\* is not a key'. Check the API key"),
        ((404, b""), "404.*ends in /v1"),
        ((500, b"out of memory\x1b"), r"500: 'out of memory\\x1b'"),
        ((302, b""), "Redirects are not followed"),
        ((200, b"<html>"), "did not answer in JSON"),
        ((200, b'{"choices": []}'), "Expected a chat completion"),
        ((200, b"0" * 2**21), "more than the limit"),
        (point(140, 5), "Expected a point on the image"),
        ('<point x="12.', "Expected a point on the image"),
        (lambda connection: None, "Cannot reach"),
    ],
    ids=lambda value: str(value)[:12] if not callable(value) else "hang-up",
)
def test_a_failure_is_named_and_is_not_taken_for_nothing_found(server, answer, cause):
    server.answers = [answer]
    with pytest.raises(EndpointError, match=cause):
        MolmoPointer(server.url, MODEL, "sesame").locate(IMAGE, "a cow")
    assert len(server.requests) == 1


def test_a_busy_server_is_asked_three_times_at_most(server, monkeypatch):
    monkeypatch.setattr("policies.prompting.endpoint._RETRY_WAITS_S", (0, 0))
    pointer = MolmoPointer(server.url, MODEL)
    server.answers = [(429, b""), (503, b""), point(50, 50), (503, b"loading")]
    assert pointer.locate(IMAGE, "a cow").clicks == ((20, 10),)
    with pytest.raises(EndpointError, match="503: 'loading'"):
        pointer.locate(IMAGE, "a cow")
    assert len(server.requests) == 6


def stay_silent(connection):
    connection.server.closing.wait()


def trickle(connection):
    connection.send_response(200)
    connection.end_headers()
    while not connection.server.closing.wait(0.01):
        connection.wfile.write(b" ")


@pytest.mark.parametrize("behaviour", [stay_silent, trickle])
def test_an_answer_that_never_ends_times_out(server, behaviour):
    server.answers = [behaviour]
    with pytest.raises(EndpointError, match=r"did not answer within 0\.2 s"):
        MolmoPointer(server.url, MODEL, timeout_s=0.2).locate(IMAGE, "a cow")


def test_a_server_that_is_not_running_is_named(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"
        with pytest.raises(EndpointError, match=f"Cannot reach {url}.*running"):
            MolmoPointer(url).find_model()


def test_the_model_is_not_guessed_among_several(server):
    server.models = ["Molmo-7B", "Molmo-72B"]
    with pytest.raises(EndpointError, match=r"Name the model.*Molmo-7B, Molmo-72B"):
        MolmoPointer(server.url).find_model()


def test_mistakes_are_refused_before_anything_is_sent(server):
    for url in (server.url.removeprefix("http://"), server.url.replace("http", "ftp"), ""):
        with pytest.raises(ValueError, match="has the form"):
            MolmoPointer(url)
    with pytest.raises(ValueError, match="no password") as raised:
        MolmoPointer(server.url.replace("//", "//me:sesame@"))
    assert "sesame" not in str(raised.value)
    with pytest.raises(ValueError, match="above zero"):
        MolmoPointer(server.url, timeout_s=0)
    with pytest.raises(ValueError, match="line break"):
        MolmoPointer(server.url, api_key="open\nsesame")
    for text, cause in [(" ", "Describe the object"), ("a" * 1001, "over the limit")]:
        with pytest.raises(ValueError, match=cause):
            MolmoPointer(server.url).locate(IMAGE, text)
    assert server.requests == []
