"""Spoilt messages, real kills and a really full disk under the page."""

import itertools
import json
import shutil
import signal

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from crossview.ui import messages
from crossview.ui.folders import Folders
from crossview.ui.recordings import Recordings
from crossview.ui.votes import add_vote, read_votes
from envwrappers.demos import find_demos
from envwrappers.demos.folders import scan
from envwrappers.demos.video import read_frames
from tests.crossview.ui.harness import Site, serving
from tests.crossview.ui.test_ratings import vote
from tests.crossview.ui.test_server import record
from tests.forks import in_a_fork, killed_before_each_move
from tests.fuzzing import altered, spoilt_json, under_caps
from tests.processes import wait_until

ORDERS = [
    {"type": "open", "engine": "doom", "task": "harvest_log", "seed": 1, "policy": "random"},
    {"type": "sign", "name": "Ann"},
    {"type": "controls", "held": ["forward"], "turn": [1, -2]},
    {"type": "look", "source": "frame", "step": 0},
    {"type": "mark", "clicks": [[0.5, 0.5]], "excluded": [], "box": [0, 0, 1, 1], "step": 0},
    {"type": "go", "interaction": "mine"},
    {"type": "keep", "name": "harvest_log-0000000"},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("ui")
    record(root / "given/a", "one"), record(root / "given/b", "two")
    with serving(root / "out", [root / "given"], "random") as running:
        yield running


def test_a_spoilt_order_is_refused_or_obeyed_and_never_a_bug(server, caplog, monkeypatch):
    def no_model(_):
        raise ValueError("No model is loaded here.")

    monkeypatch.setattr("policies.prompting.GoalPrompter.load_segmenter", no_model)
    absent_names = map("absent-{}-".format, itertools.count())

    @settings(max_examples=150)
    @given(st.sampled_from(ORDERS).flatmap(spoilt_json))
    def send(order):
        tab.connection.send(order.decode("latin-1"))
        tab.send("discard", name=(name := next(absent_names)))
        while not (tab.state and name in str(tab.state["problem"])):  # Orders are taken in turn.
            tab.receive()

    with Site(server.link).tab() as tab:
        send()
        assert tab.open(task="harvest_log", policy="random")["problem"] is None
    assert not caplog.records  # The session logs each error that is not written for users.


@given(st.data())
def test_a_spoilt_ballot_is_refused_or_reads_back(server, data):
    site, file = Site(server.link), server.session.folders.votes_file
    file.write_bytes(b"")
    pair = site.json("/api/pair", judge="Ann")["pair"]["name"]
    ballot = {"judge": "Ann", "pair": pair, "better": "left", "human": "draw"}
    status, _ = site.ask("/api/vote", data.draw(spoilt_json(ballot)))
    assert (status, len(read_votes(file))) in [(400, 0), (200, 1)]


@given(altered({"engine": "doom", "task": "", "agents": ["a"], "first_seed": 0, "seeds": 1}))
def test_a_spoilt_match_is_refused_or_small(match):
    try:
        taken = messages.Match.model_validate_json(json.dumps(match))
    except ValidationError:
        return
    assert 1 <= len(taken.agents) * taken.seeds <= 2 * messages.MAX_SEEDS_AT_ONCE


@pytest.mark.filterwarnings("ignore:.*is not counted")
@given(spoilt_json(vote().model_dump()))
def test_a_spoilt_line_costs_no_other_vote_or_names_the_file(tmp_path_factory, line):
    file, before, after = tmp_path_factory.getbasetemp() / "spoilt-votes.jsonl", vote(), vote()
    file.write_bytes(before.model_dump_json().encode() + b"\n" + line)
    add_vote(file, after)
    try:
        votes = read_votes(file)
    except ValueError as error:
        votes = [before, after] if str(file) in str(error) else error
    assert (votes[0], votes[-1]) == (before, after)


def test_messages_past_a_limit_are_refused_under_caps(tmp_path):
    def refuse_all():
        most = messages.MAX_MESSAGE_BYTES
        for text, cause in [
            ('{"type": "mark", "clicks": ' + "[" * most, "recursion limit"),
            ('{"type": "open", "seed": ' + "9" * most + "}", "out of range"),
            (json.dumps({"type": "mark", "clicks": [[0, 0]] * 2000}), "at most 64"),
        ]:
            with pytest.raises(ValidationError, match=cause):
                messages.ORDER.validate_json(text)
        with (tmp_path / "votes").open("wb") as endless_line:
            endless_line.truncate(10**10)
        with pytest.raises(ValueError, match="short lines"):
            read_votes(tmp_path / "votes")

    under_caps(refuse_all)


def test_a_vote_that_meets_a_full_disk_is_absent_and_can_be_sent_again(disk):
    file, votes = disk.folder / "votes.jsonl", [vote() for _ in range(100)]
    with disk.with_room_for(4096):
        with pytest.raises(OSError, match=f"No space.*{file}"):
            [add_vote(file, each) for each in votes]
        saved = len(file.read_bytes().splitlines())
    assert read_votes(file) == votes[:saved] and saved
    add_vote(file, votes[saved])
    assert len(file.read_bytes().splitlines()) == len(read_votes(file)) == saved + 1


def play(tab, undecided, steps):
    tab.open("play", task="harvest_log", step_limit=10_000)
    for step in range(1, steps + 1):
        tab.send("step")
        tab.until(lambda state, step=step: state["episode"]["step"] == step)
    (video,) = wait_until(lambda: list(undecided.glob(".*/video")), "ffmpeg has started")
    wait_until(lambda: sum(1 for _ in read_frames(video)) >= 20, "a second is on the disk")


def test_a_full_disk_is_named_and_what_was_played_returns_once_there_is_room(disk):
    with serving(disk.folder, policy="random") as server, Site(server.link).tab() as tab:
        play(tab, server.session.folders.undecided, 30)
        with disk.with_room_for(0):
            problem = tab.problem("run")
        assert "No space left" in problem and str(disk.folder) in problem
        state = tab.open("play")
        assert state["problem"] is None and not state["episode"]["outcome"]
    (demo,) = find_demos(disk.folder / "undecided", pytest.fail)
    assert len(list(demo.steps(pytest.fail))) == demo.metadata["steps"] >= 18


def test_what_was_played_is_listed_after_a_kill_of_the_server(tmp_path):
    def serve_and_die():
        with serving(tmp_path, policy="random") as server, Site(server.link).tab() as tab:
            play(tab, server.session.folders.undecided, 30)
            psutil.Process().kill()

    assert in_a_fork(serve_and_die) == -signal.SIGKILL
    (listed,) = Recordings(Folders(tmp_path)).rows("doom", "")
    (demo,) = find_demos(tmp_path / "undecided", pytest.fail)
    assert len(list(demo.steps(pytest.fail))) == listed["steps"] >= 18


def test_a_keep_that_is_cut_off_leaves_the_recording_whole_in_one_place(tmp_path, disk):
    demo, folders = record(tmp_path, "one"), Folders(disk.folder)
    recordings = Recordings(folders)

    def start_afresh(_=None):
        shutil.rmtree(folders.recordings, ignore_errors=True)
        shutil.copytree(tmp_path, folders.undecided, dirs_exist_ok=True)
        return lambda: recordings.keep(demo.name)

    def finish_and_check():
        (found,) = scan(disk.folder, lambda problem: None)
        assert (found.fingerprint, found.metadata) == (demo.fingerprint, demo.metadata)
        assert len(list(found.annotations())) == 4
        if found.video.parent == folders.undecided:
            recordings.keep(demo.name)
        assert len(find_demos(folders.recordings, pytest.fail)) == 1
        assert not [row for row in recordings.rows("doom", "") if row["place"] == "undecided"]

    for _ in killed_before_each_move(start_afresh, ("os.rename", "os.remove")):
        finish_and_check()
    keep = start_afresh()
    with disk.with_room_for(4096), pytest.raises(OSError, match=f"No space.*{disk.folder}"):
        keep()
    finish_and_check()
