import contextlib
import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from crossview.cli import main
from crossview.ui.pairs import agent_of, find_pairs, unjudged
from crossview.ui.ratings import rate
from crossview.ui.votes import Vote, add_vote, read_votes
from envwrappers.demos import Demo

_NUMBERS = itertools.count()


def vote(left="a", right="b", better="left", human="draw", task="logs", **more):
    fields = {"judge": "script", "pair": str(next(_NUMBERS)), "engine": "Doom", "seed": 0, **more}
    return Vote(left=left, right=right, better=better, human=human, task=task, **fields)


def demo(agent, seed=0, name="x", **more):
    facts = {"agent": agent, "engine": "Doom", "task": "logs", "seed": seed, "complete": True}
    return Demo(name, Path(f"{name}.mp4"), Path(f"{name}.jsonl"), facts | more)


def test_a_first_win_and_a_first_draw_give_trueskills_well_known_numbers():
    # On its scale of 25 +- 25/3, a win gives 29.396 +- 7.171, and a draw 25 +- 6.458.
    for question, expected in {"better": (29.396, 7.171), "human": (25, 6.458)}.items():
        best = rate([vote()], question).rows[0].average
        rescaled = (25 + best.skill * 25 / 3, best.uncertainty * 25 / 3)
        assert rescaled == pytest.approx(expected, abs=2e-3)


def test_wins_upsets_and_draws_between_unequal_agents_give_trueskills_posterior():
    duels = ["a b left", "a b draw", "c a left", "a b right", "b c draw", "c a draw", "b c right"]
    means, variances, votes = dict.fromkeys("abc", 0.0), dict.fromkeys("abc", 1.0), []
    margin = stats.norm.ppf(0.55) * math.sqrt(2) * 0.5
    ranges = {"left": (margin, np.inf), "draw": (-margin, margin), "right": (-np.inf, -margin)}
    for left, right, answer in map(str.split, duels):
        votes.append(vote(left, right, answer))
        # The difference of two performances is normal, and the answer truncates it.
        spread = math.sqrt(variances[left] + variances[right] + 2 * 0.5**2)
        bounds = (np.array(ranges[answer]) - means[left] + means[right]) / spread
        shift, variance = stats.truncnorm.stats(*bounds)
        for agent, sign in ((left, 1), (right, -1)):
            means[agent] += sign * variances[agent] / spread * shift
            variances[agent] *= 1 - variances[agent] / spread**2 * (1 - variance)
    rated = {row.agent: row.average for row in rate(votes, "better").rows}
    assert {agent: x.skill for agent, x in rated.items()} == pytest.approx(means, abs=1e-5)
    assert {k: x.uncertainty**2 for k, x in rated.items()} == pytest.approx(variances, abs=1e-5)


def test_noisy_votes_recover_known_skills_whichever_side_they_are_on():
    rng, skills, votes = np.random.default_rng(0), {"a": 1.2, "b": 0.4, "c": -0.4, "d": -1.2}, []
    for _ in range(300):
        left, right = rng.choice(list(skills), 2, replace=False).tolist()
        lead = skills[left] - skills[right] + rng.normal(0, 0.5 * math.sqrt(2))
        votes.append(
            vote(left, right, "draw" if abs(lead) < 0.09 else ("right", "left")[int(lead > 0)])
        )
    rows = rate(votes, "better").rows
    assert [row.agent for row in rows] == list(skills)
    middle = np.mean([row.average.skill for row in rows])
    for row in rows:
        assert (
            abs(row.average.skill - middle - skills[row.agent]) < 3 * row.average.uncertainty < 0.5
        )


def test_each_task_has_a_column_and_the_average_is_over_those_played():
    votes = [vote(), vote("a", "c", task="cave"), vote("b", "c", task="cave", engine="Mine")]
    assert rate(votes[:2], "better").as_text() == [
        ["Agent", "cave", "logs", "Average", "Votes"],
        ["a", "+0.53 ± 0.86", "+0.53 ± 0.86", "+0.53 ± 0.61", "2"],
        ["b", "", "-0.53 ± 0.86", "-0.53 ± 0.86", "1"],
        ["c", "-0.53 ± 0.86", "", "-0.53 ± 0.86", "1"],
    ]
    assert rate(votes, "better").tasks == ["Doom cave", "Doom logs", "Mine cave"]


def test_a_torn_line_costs_no_other_vote(tmp_path):
    file, votes = tmp_path / "votes.jsonl", [vote(judge="Zoë\u2028"), vote()]
    add_vote(file, votes[0])
    file.write_bytes(file.read_bytes() + b'{"format_version": 1, "judge": "Zo\xc3')
    add_vote(file, votes[1])
    with pytest.warns(UserWarning, match="line 2 is not counted"):
        assert read_votes(file) == votes


def test_files_saved_on_windows_read_alike_and_copies_count_once(tmp_path):
    votes = [vote(), vote(left="é")]
    text = "\r\n\r\n".join(each.model_dump_json() for each in votes)
    text = text.replace('"é"', '" e\u0301"').replace('version":2', 'version":"2"')
    (tmp_path / "a").write_text(text, "utf-8-sig", newline="")
    assert read_votes(tmp_path / "a", tmp_path / "a") == votes


def test_files_that_were_joined_with_their_byte_order_marks_lose_no_vote(tmp_path):
    votes = [vote(), vote()]
    files = [f"{each.model_dump_json()}\r\n".encode("utf-8-sig") for each in votes]
    (tmp_path / "joined").write_bytes(b"".join(files))
    assert read_votes(tmp_path / "joined") == votes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "Vote in the Judge tab"),
        (b"\n", "no vote to count"),
        (b'{"format_version": 3}', "format version 3"),
        (vote().model_dump_json().encode("utf-16"), "UTF-8"),
        (b"x" * 2**17, "short lines"),
    ],
    ids=["absent", "empty", "later", "utf-16", "long"],
)
def test_the_command_names_what_is_wrong_with_a_file(tmp_path, content, cause):
    if content:
        (tmp_path / "votes.jsonl").write_bytes(content)
    with pytest.raises(SystemExit, match=cause):
        main(["ratings", str(tmp_path)])


def test_the_command_prints_names_as_text(tmp_path, capsys):
    add_vote(tmp_path / "votes.jsonl", vote("[/red]:smile:", "\x1b[2Jb"))
    main(["ratings", str(tmp_path)])
    said = capsys.readouterr().out
    assert "[/red]:smile:" in said and "?[2Jb" in said and "\x1b" not in said


def test_the_command_prints_on_an_ascii_terminal(tmp_path):
    add_vote(tmp_path / "votes.jsonl", vote("é"))
    with (tmp_path / "said").open("w", encoding="ascii") as said, contextlib.redirect_stdout(said):
        main(["ratings", str(tmp_path)])
    assert "\\xe9 | +0.53 +/- 0.86" in " ".join((tmp_path / "said").read_text().split())


def test_only_different_agents_in_the_same_scene_are_paired():
    demos = [
        demo("a", name="cut short", complete=False),
        demo("a", name="whole"),
        demo("b", engine_options={"target_mask": True}),
        demo("c", seed=1),
        demo("d", task="cave"),
        demo("e", engine_options={"viewpoint": "first"}),
        demo("f", reset_options={"decoy": True}),
        demo(None),
    ]
    [pair] = find_pairs(demos)
    assert [(agent_of(each), each.name) for each in pair.demos] == [("a", "whole"), ("b", "x")]
    assert [each.name for each in find_pairs(demos[::-1])] == [pair.name]


def test_other_weights_or_options_make_another_agent():
    assert agent_of(demo("nano", checkpoint_sha256="abcdef12")) == "nano @abcdef"
    assert agent_of(demo("runs/a", checkpoint_sha256="abcdef12")) == "runs/a @abcdef"
    assert agent_of(demo("nano", agent_options={"guidance": 1.5})) == "nano guidance=1.5"
    assert len(find_pairs(demo("nano", checkpoint_sha256=each) for each in ("old", "new"))) == 1


def test_sides_and_order_are_shuffled_and_a_vote_names_the_side_that_was_shown():
    pairs = find_pairs(demo(agent, seed) for agent in "ab" for seed in range(200))
    votes = [pair.vote("script", "left", "right") for pair in pairs]
    assert 70 < sum(each.left == "a" for each in votes) < 130
    assert [x.left for x in votes] == [agent_of(pair.sides_for("script")[0]) for pair in pairs]
    order = unjudged(pairs, [], "script")
    assert order != pairs and order != unjudged(pairs, [], "another")
    assert unjudged(pairs, [order[0].vote("script", "draw", "draw")], "script") == order[1:]


DOOM = "CrossView-Doom-v0"


def stored(folder, agent, content, **more):
    """Return a recording whose files hold this text."""
    files = [folder / f"{agent}{suffix}" for suffix in (".mp4", ".jsonl")]
    folder.mkdir(exist_ok=True)
    for file in files:
        file.write_text(content)
    return Demo(agent, *files, demo(agent, **more).metadata)


@pytest.mark.parametrize("spelling", ["ckpts/mine/", "./ckpts//mine", "/home/a/ckpts/mine", "mine"])
def test_an_agent_is_one_however_its_path_is_spelled(spelling):
    mine = [demo(name, checkpoint_sha256="abcdef12") for name in ("ckpts/mine", spelling)]
    assert find_pairs(mine) == [] and len(find_pairs([*mine, demo("b")])) == 1
    names = [*map(agent_of, mine)]
    rows = rate([vote(names[0]), vote(names[1]), vote(*names)], "better").rows
    assert [(row.agent, row.average.votes) for row in rows] == [(names[0], 2), ("b", 2)]


def test_a_person_is_one_in_any_case(tmp_path):
    assert find_pairs([demo("ann (person)"), demo("Ann (person)")]) == []
    [pair] = find_pairs([demo("a"), demo("b")])
    votes = [pair.vote(judge, "left", "left") for judge in ("Ann Lee", "ann  lee")]
    assert votes[0].left == votes[1].left and unjudged([pair], votes[:1], "ANN LEE") == []
    for each in votes:
        add_vote(tmp_path / "votes", each)
    assert read_votes(tmp_path / "votes") == votes[:1]


@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ({"engine_options": {"viewpoint": "side", "mapping": "calibrated", "deadline_s": 5}}, 1),
        ({"reset_options": {"viewpoint": "side", "decoy": False, "landmarks": True}}, 1),
        ({"engine_options": {"mapping": "paper"}}, 0),
        ({"reset_options": {"landmarks": False}}, 0),
    ],
)
def test_a_default_that_is_spelled_out_is_the_same_scene(options, pairs):
    assert len(find_pairs([demo("a", engine=DOOM), demo("b", engine=DOOM, **options)])) == pairs


def test_a_stopped_or_cut_episode_stands_for_no_full_one():
    limited = {"engine_options": {"step_limit": 5}}
    cut, full = demo("a", name="cut", **limited), demo("a", name="full")
    assert find_pairs([demo("a", complete=False), demo("b")]) == []
    assert find_pairs([cut, demo("b")]) == []
    assert [pair.demos[0] for pair in find_pairs([cut, full, demo("b")])] == [full]
    assert len(find_pairs([cut, demo("b", **limited)])) == 1
    assert len(find_pairs([demo("a", terminated=True, **limited), demo("b")])) == 1


def test_a_vote_belongs_to_its_recordings_wherever_they_are(tmp_path):
    pairs = [
        find_pairs(stored(tmp_path / lab, agent, agent + play) for agent in "ab")[0]
        for lab, play in [("here", "1"), ("copy", "1"), ("there", "2")]
    ]
    votes = [pair.vote("Ann", "draw", "draw") for pair in pairs]
    assert unjudged(pairs, votes[:1], "Ann") == pairs[2:]
    for number, each in enumerate(votes):
        add_vote(tmp_path / f"votes{number}", each)
    assert read_votes(*sorted(tmp_path.glob("votes?"))) == [votes[0], votes[2]]


# Release 0c59ef2 wrote this for demo("a", engine_options=SIDE) and its like by "b".
VERSION_1_VOTE = (
    '{"format_version":1,"judge":"Ann","pair":"7a1156b293c7974f","engine":"Doom",'
    '"task":"logs","seed":0,"left":"a","right":"b","better":"left","human":"draw"}'
)
SIDE = {"viewpoint": "side", "step_limit": 9}


def test_votes_of_version_1_open_whole_and_keep_their_judges_place(tmp_path):
    other_lab = VERSION_1_VOTE.replace('"better":"left"', '"better":"right"')
    lines = [VERSION_1_VOTE, VERSION_1_VOTE.replace("Ann", "ann"), other_lab]
    (file := tmp_path / "votes.jsonl").write_text("\n".join(lines) + "\n")
    add_vote(file, new := vote())
    *old, last = votes = read_votes(file, file)
    assert [each.model_dump_json() for each in old] == lines and last == new
    assert [row.average.votes for row in rate(votes, "better").rows] == [4, 4]

    a, b = (demo(agent, engine_options=SIDE) for agent in "ab")
    assert unjudged(find_pairs([a, b]), votes, "Ann") == []
    recorded_since = demo("b", engine_options=SIDE, checksums={})
    assert len(unjudged(find_pairs([a, recorded_since]), votes, "Ann")) == 1


def test_play_in_an_edited_level_is_not_paired_with_earlier_play():
    one, other = (demo(agent, level_sha256="first") for agent in "ab")
    assert len(find_pairs([one, other])) == 1
    assert not find_pairs([one, demo("b", level_sha256="edited")])
