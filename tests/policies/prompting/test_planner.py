"""The planner, against a server on the loopback interface that gives scripted answers."""

import json

import numpy as np
import pytest

from envwrappers import GoalNotFound, Plan
from envwrappers.demos import RecordDemos
from policies.prompting import ChatPlanner, EndpointError, GoalPrompter, Marks
from tests.envwrappers.test_plans import VIEW, Lamps, pressing
from tests.policies.prompting.harness import MODEL, MarksAsMask, molmo_server

KEY = "sk-made-up-for-this-test"
DONE = '{"done": true}'


class LampPointer:
    def locate(self, image, text):
        if not text.startswith("lamp"):
            raise GoalNotFound(f"No {text}.")
        return Marks((int(text.split()[1]) - 1, 0))


def use(words):
    return json.dumps({"interaction": "use", "object": words})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("CROSSVIEW_PLANNER_API_KEY", raising=False)
    with molmo_server(monkeypatch) as running:
        yield running


def planned(server, *answers, **options):
    server.answers = list(answers)
    prompter = GoalPrompter(segmenter=MarksAsMask(), pointer=LampPointer())
    planner = ChatPlanner(server.url, "Light {two} lamps.", prompter=prompter)
    assert not server.requests
    return Plan(Lamps(), planner, **options)


def test_it_supplies_each_goal_when_the_one_before_is_won(server):
    thinking = f"Not {use('lamp 1')}, but:\n```json\n{use('lamp 3').replace('use', 'Use')}\n```"
    env = planned(server, use("lamp 2"), thinking, DONE)
    rollout, _ = pressing(env, [0, 2, 3])
    assert rollout.success and [x.name for x in env.outcomes] == ["use lamp 2", "use lamp 3"]
    first, _, last = server.chats
    assert "Light {two} lamps." in first.question and "lamp 2" not in first.question
    assert "1. use lamp 2: done\n2. use lamp 3: done" in last.question
    assert (last.path, last.body["model"], last.key) == ("/v1/chat/completions", MODEL, None)
    np.testing.assert_array_equal(last.image, VIEW)


def test_it_hears_what_went_wrong_and_is_asked_once_for_each_goal(server):
    env = planned(server, use("a ghost"), use("lamp 1"), DONE, keep_going=True, steps_per_goal=45)
    pressing(env, [0] * 45 + [3])
    assert len(server.chats) == 3
    history = "1. use a ghost: failed (goal not found)\n2. use lamp 1: failed (wrong target)"
    assert history in server.chats[-1].question


def test_calling_the_mission_done_at_once_is_no_success(server):
    rollout, _ = pressing(planned(server, DONE), [1])
    assert (rollout.success, rollout.total_reward, rollout.steps) == (None, 0, 1)


@pytest.mark.parametrize(
    "answer",
    ["Go left.", '{"done": "no"}', '{"interaction": "fly", "object": "a"}', use(""), use([1])],
)
def test_an_answer_of_the_wrong_form_is_asked_for_once_more(server, answer):
    env = planned(server, answer, use("lamp 2"), answer)
    env.reset()
    assert "could not be used" in server.chats[1].question
    with pytest.raises(EndpointError, match="Expected a goal in JSON"):
        env.step({"hotbar.2": 1})
    assert len(server.chats) == 4


def test_the_key_is_sent_and_never_shown_or_stored(server, monkeypatch, tmp_path):
    monkeypatch.setenv("CROSSVIEW_PLANNER_API_KEY", KEY)
    plan = planned(server, use(f"lamp 2 {KEY}"), DONE, (401, f"Bad key {KEY}".encode()))
    with RecordDemos(plan, tmp_path) as env:
        assert pressing(env, [2])[0].success
        shown = repr([plan.outcomes, plan._saved_kwargs, env])
        with pytest.raises(EndpointError, match="Check the API key") as refusal:
            env.reset()
    assert {request.key for request in server.requests} == {f"Bearer {KEY}"}
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert stored and KEY not in shown + str(refusal.value) + stored.decode("latin-1")


def test_bad_settings_are_refused_before_anything_is_sent(server):
    for url, mission, options, words in [
        ("", "Win.", {}, "http://HOST:PORT/v1"),
        (server.url, " ", {}, "mission in words"),
        (server.url, "Win.", {"interactions": ["fly"]}, "Unknown interaction"),
        (server.url, "Win.", {"interactions": []}, "at least one"),
    ]:
        with pytest.raises(ValueError, match=words):
            ChatPlanner(url, mission, **options)
    assert not server.requests
