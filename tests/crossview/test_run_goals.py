"""The goal flags of ``crossview run``, in real Doom, with stand-ins for SAM 2 and Molmo."""

import numpy as np
import pytest
from PIL import Image

import policies
from crossview.cli import main
from envwrappers import Interaction
from policies.prompting import Segmenter
from tests.envwrappers.demos.harness import turning_lines, write_segment
from tests.policies.prompting.harness import NOTHING, MarksAsMask, molmo_server, point

GAME = "--task mine_emerald --resolution 128 72 --step-limit 5 --out out"


@pytest.fixture
def seen(tmp_path, monkeypatch):
    """The observations that reach the policy."""
    observations = []

    class Watcher(policies.RandomPolicy):
        def act(self, obs, prev_action=None):
            observations.append(obs)
            return {"camera": [0, 2]}

    monkeypatch.setattr(policies, "load", lambda source: Watcher())
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (256, 144), (9, 8, 7)).save("view.png")
    mask = Image.new("RGBA", (256, 144))
    mask.paste("red", (20, 40, 24, 42))
    mask.save("mask.png")
    return observations


@pytest.fixture
def molmo(monkeypatch):
    with molmo_server(monkeypatch) as server:
        yield server


def run(flags):
    main(["run", "--policy", "watcher", *GAME.split(), *flags.split()])


def marked(obs):
    return [(x, y) for y, x in np.argwhere(obs["goal_mask"]).tolist()]


@pytest.mark.parametrize("way", ["--goal-mask mask.png", "--box 24 42 20 40"])
def test_a_goal_on_a_picture_reaches_the_policy_and_is_saved_outlined(seen, tmp_path, way):
    run(f"--goal-image view.png {way} --interaction approach")
    for obs in seen[0], seen[4]:
        assert (obs["goal_view"] == (9, 8, 7)).all() and marked(obs) == [(10, 20), (11, 20)]
        assert obs["interaction"] == Interaction.APPROACH
    picture = Image.open(tmp_path / "out/play.goal.png")
    assert [picture.getpixel((x, 20)) for x in (9, 10)] == [(255, 0, 170), (9, 8, 7)]


def test_clicks_mark_the_first_frame_with_the_tasks_interaction(seen):
    run("--click 100 5 --box 3 4 5 5 --exclude 3 4")
    assert marked(seen[4]) == [(4, 4), (100, 5)] and seen[4]["interaction"] == Interaction.MINE
    np.testing.assert_array_equal(seen[4]["goal_view"], seen[0]["pov"])


def test_words_are_looked_for_again_and_each_miss_is_told(seen, molmo, capsys):
    molmo.answers = [NOTHING, point(50, 25), NOTHING]
    run(f"--text ore --renew-every 2 --molmo-url {molmo.url}")
    assert [marked(obs) for obs in seen] == [[], [], *[[(64, 18)]] * 3]
    np.testing.assert_array_equal([x.image for x in molmo.chats], [x["pov"] for x in seen[::2]])
    first, second = (x for x in capsys.readouterr().err.splitlines() if "Nothing found" in x)
    assert "step 0" in first and first.endswith("There is no goal.")
    assert "step 4" in second and second.endswith("The last goal stays.")


def test_a_server_that_fails_in_mid_play_leaves_the_video_and_the_goal(seen, molmo, tmp_path):
    molmo.answers = [point(50, 25), (500, b"out of memory")]
    with pytest.raises(SystemExit, match="500: 'out of memory'"):
        run(f"--text ore --renew-every 2 --molmo-url {molmo.url}")
    assert sorted(x.name for x in (tmp_path / "out").iterdir()) == ["play.goal.png", "play.mp4"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--text ore --molmo-url URL", "first frame: Nothing found for 'ore'.*--renew-every"),
        ("--text ore --molmo-url URL --goal-image view.png", "Nothing found for 'ore'"),
        ("--task-prompt --molmo-url URL", "no text prompt"),
        ("--text ore --molmo-url URL --owl-threshold 0.1", "leave out owl_threshold"),
        ("--text ore --click 1 1", "one way"),
        ("--goal-mask mask.png", "needs --goal-image"),
        ("--goal-image view.png", "--goal-image needs"),
        ("--goal-image view.png --goal-mask view.png", "view.png: it is all one colour"),
        ("--click 1 1 --renew-every 30", "--renew-every needs"),
        ("--click 1 1 --molmo-url URL", "--molmo-url needs"),
        ("--click 128 1", "outside the image"),
        ("--click 1 1 --interaction eat", "Unknown interaction"),
        ("--click 1 1 --interaction none", "an interaction other than none"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_played(seen, molmo, tmp_path, flags, cause):
    with pytest.raises(SystemExit, match=f"Error: .*{cause}"):
        run(flags.replace("URL", molmo.url))
    assert not seen and not (tmp_path / "out").exists()


def test_the_teacher_takes_no_goal():
    with pytest.raises(SystemExit, match="ignores your goal"):
        main(["run", "--click", "1", "1"])


def test_a_folder_of_recordings_as_the_policy_points_to_index(tmp_path):
    folder = tmp_path / "my demos"
    folder.mkdir()
    with pytest.raises(SystemExit, match=r"config\.json"):
        main(["run", "--policy", str(folder)])
    write_segment(folder / "a", turning_lines(2))
    with pytest.raises(SystemExit, match=f"holds demonstrations.*crossview index '{folder}'"):
        main(["run", "--policy", str(folder)])


def test_a_goal_from_a_picture_that_the_judge_cannot_place_is_not_judged(tmp_path, capsys):
    mask = np.zeros((36, 64), np.uint8)
    mask[10:20, 10:20] = 255
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.new("RGB", (64, 36), "teal").save(tmp_path / "view.png")
    goal = ["--goal-image", tmp_path / "view.png", "--goal-mask", tmp_path / "mask.png"]
    flags = "run --policy random --task mine_coal --resolution 64 36 --step-limit 2 --out"
    main([*flags.split(), str(tmp_path), *map(str, goal)])
    assert "Nothing judges this play" in capsys.readouterr().out
