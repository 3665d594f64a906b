import json
import sys

import minari
import numpy as np
import pytest

from envwrappers.demos import export_minari, find_demos, minari_episode
from tests.envwrappers.demos.harness import (
    frame_number,
    peak_bytes,
    record_noise,
    turning_lines,
    write_segment,
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "demos"


def test_minari_loads_what_the_environment_gave_exactly(folder):
    actions = [{"forward": 1, "camera": [0.5, -2.25]}, {"hotbar.3": 1}, {}]
    _, live = record_noise(folder, actions, seed=3)
    record_noise(folder, [{}], seed=4)
    export_minari(folder, "toys/noise-v0", on_problem=pytest.fail)
    assert list(minari.list_local_datasets()) == ["toys/noise-v0"]
    dataset = minari.load_dataset("toys/noise-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (2, 4)
    assert [each["seed"] for each in dataset.storage.get_episode_metadata([0, 1])] == [3, 4]
    episode = dataset[0]
    for key in ("pov", "goal_view", "goal_mask", "interaction"):
        np.testing.assert_array_equal(episode.observations[key], [obs[key] for obs, _, _ in live])
    infos = [info for _, _, info in live]
    for key in ("target_mask", "instances"):
        np.testing.assert_array_equal(episode.infos[key], [info[key] for info in infos])
    assert episode.infos["pose"]["yaw"].tolist() == [info["pose"]["yaw"] for info in infos]
    assert list(map(json.loads, episode.infos["events"])) == [info["events"] for info in infos]
    assert episode.rewards.tolist() == [0, 1 / 3, 2 / 3]
    assert episode.terminations.tolist() == [False, False, True] and not episode.truncations.any()
    assert episode.actions["hotbar.3"].tolist() == [0, 1, 0]
    assert episode.actions["camera"][0].tolist() == [0.5, -2.25]
    assert {key: value[0] for key, value in episode.actions.items()} in dataset.action_space
    first = {key: value[0] for key, value in episode.observations.items()}
    assert first in dataset.observation_space
    with pytest.raises(ValueError, match="exists"):
        export_minari(folder, "toys/noise-v0")


def test_resizing_blends_no_masks_and_a_huge_seed_is_kept(folder):
    record_noise(folder, [{}], seed=2**70)
    export_minari(folder, "small-v0", resolution=(20, 12), on_problem=pytest.fail)
    dataset = minari.load_dataset("small-v0")
    assert np.unique(dataset[0].infos["instances"]).tolist() == [0, 1, 101, 102]
    assert dataset[0].observations["goal_mask"].shape == (2, 12, 20)
    assert [int(each["seed"]) for each in dataset.storage.get_episode_metadata([0])] == [2**70]


def test_basalt_segments_export_with_what_is_left_of_the_damaged_ones(folder):
    write_segment(folder / "a", turning_lines(3))
    write_segment(folder / "b", [b"ruined"])
    write_segment(folder / "c", turning_lines(3), frames=2, size=(32, 18))
    with pytest.raises(ValueError, match="a is 64x36, c is 32x18"):
        export_minari(folder, "basalt-v0")
    problems = []
    export_minari(folder, "basalt-v0", resolution=(16, 9), on_problem=problems.append)
    assert [problem.kind for problem in problems] == ["bad_line", "bad_actions", "short_video"]
    whole, cut = minari.load_dataset("basalt-v0")
    assert whole.observations["pov"].shape == (4, 9, 16, 3)
    assert list(map(frame_number, whole.observations["pov"])) == [0, 1, 2, 3]
    assert list(map(frame_number, cut.observations["pov"])) == [0, 1, 1]
    assert cut.truncations.tolist() == [False, True] and not cut.terminations.any()


def test_an_interrupted_export_shows_no_data_set_and_resumes(folder, monkeypatch):
    for name in "abc":
        write_segment(folder / name, turning_lines(2))
    started, write = [], minari_episode.write_episode

    def write_or_stop(demo, *arguments):
        started.append(demo.name)
        write(demo, *arguments)
        if len(started) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(minari_episode, "write_episode", write_or_stop)
    with pytest.raises(KeyboardInterrupt):
        export_minari(folder, "basalt-v0")
    assert minari.list_local_datasets() == {}
    saved = export_minari(folder, "basalt-v0")
    assert started == ["a", "b", "b", "c"] and list(saved.parent.iterdir()) == [saved]
    assert minari.load_dataset("basalt-v0").total_steps == 6


def test_an_export_does_not_hold_an_episode(folder):
    write_segment(folder / "a", turning_lines(100), size=(160, 90))
    (demo,) = find_demos(folder)
    arguments = (demo, folder / "a.hdf5", (160, 90), False, pytest.fail)
    assert peak_bytes(lambda: minari_episode.write_episode(*arguments)) < 100 * 160 * 90 * 3 / 2


def test_a_bad_id_and_a_missing_extra_are_explained(folder, monkeypatch):
    with pytest.raises(ValueError, match="looks like"):
        export_minari(folder, "../up-v0")
    monkeypatch.setitem(sys.modules, "minari.storage", None)
    with pytest.raises(ValueError, match=r"pip install -e '\.\[minari\]'"):
        export_minari(folder, "fine-v0")
