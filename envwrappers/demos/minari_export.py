"""Exports demonstrations as a Minari data set."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from gymnasium import spaces

from envwrappers.actions import make_action_space
from envwrappers.base import checked_resolution, make_observation_space
from envwrappers.demos.demo import Demo
from envwrappers.demos.folders import find_demos
from envwrappers.demos.problems import OnProblem, warn
from envwrappers.demos.video import read_frames
from envwrappers.runtime.files import naming
from envwrappers.runtime.identity import code_digest, file_digest, identity_of
from envwrappers.runtime.outputs import owning
from envwrappers.runtime.progress import track

_DATASET_ID = re.compile(r"([\w-]{2,}/)*[\w-]+-v\d+")


def export_minari(
    folder: str | Path,
    dataset_id: str,
    *,
    resolution: tuple[int, int] | None = None,
    on_problem: OnProblem = warn,
) -> Path:
    """Write a data set that ``minari.load_dataset(dataset_id)`` opens, and return its folder.

    Frames and masks are stored without loss. Memory is bounded, an interrupted export resumes,
    and an existing data set is never replaced. Needs the ``minari`` extra.

    Args:
        dataset_id: such as ``"doom/harvest-log-v0"``.
        resolution: (width, height) to resize to; needed when the videos' sizes differ.
    """
    try:
        from minari.storage import get_dataset_path

        from envwrappers.demos.minari_episode import write_episode
    except ImportError as error:
        raise ValueError(
            f"Exporting needs Minari ({error}). Install it with: pip install -e '.[minari]'"
        ) from error
    if not _DATASET_ID.fullmatch(dataset_id):
        raise ValueError(f"A Minari id looks like doom/harvest-log-v0, not {dataset_id!r}.")
    target = get_dataset_path(dataset_id)
    draft = target.with_name(f".{target.name}.partial")  # Minari lists no hidden folder.
    if target.exists():
        shutil.rmtree(draft, ignore_errors=True)  # A kill at the very end leaves it.
        raise ValueError(f"The Minari data set {target} exists. Choose another id or version.")
    demos = find_demos(folder, on_problem)
    size = _common_size(demos) if resolution is None else checked_resolution(resolution)
    with_goals = any(demo.metadata for demo in demos)
    observations = make_observation_space(*size)

    with naming(draft), owning(draft):
        # A kill can ruin a whole HDF5 file, so each episode has its own until all are done.
        parts = []
        for demo in track(demos, "Exporting demonstrations"):
            notes = demo.annotations_file.exists() and file_digest(demo.annotations_file)
            content = (demo.name, demo.fingerprint, demo.metadata, notes, code_digest(__package__))
            parts.append(draft / f"{identity_of(content, size, with_goals)}.hdf5")
            if not parts[-1].exists():
                write_episode(demo, draft / "episode.partial", size, with_goals, on_problem)
                (draft / "episode.partial").replace(parts[-1])
        seen = observations if with_goals else spaces.Dict(pov=observations["pov"])
        _join(parts, draft / "dataset", dataset_id, seen)
        (draft / "dataset").rename(target)
    shutil.rmtree(draft)
    return target


def _common_size(demos: Sequence[Demo]) -> tuple[int, int]:
    examples: dict[tuple[int, int], str] = {}
    for demo in demos:
        with contextlib.closing(read_frames(demo.video)) as frames:
            if (frame := next(frames, None)) is not None:
                examples.setdefault((frame.shape[1], frame.shape[0]), demo.name)
    if not examples:
        raise ValueError("None of the videos can be decoded, so there is nothing to export.")
    if len(examples) > 1:
        found = ", ".join(f"{name} is {w}x{h}" for (w, h), name in examples.items())
        raise ValueError(f"A data set has one frame size, but {found}. Give a resolution.")
    return next(iter(examples))


def _join(parts: Sequence[Path], folder: Path, dataset_id: str, observations: spaces.Dict) -> None:
    import h5py
    import minari
    from minari.dataset.minari_storage import MinariStorage

    from envwrappers.demos.hdf5_file import limit_cache, writing_hdf5

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    storage = MinariStorage.new(
        folder / "data", observations, make_action_space(), jpeg_encoding=False
    )
    episodes = steps = 0
    with writing_hdf5(storage.data_path / "main_data.hdf5") as (joined, reserve):
        for part in track(parts, "Joining episodes"):
            with h5py.File(part, "r") as single:
                limit_cache(single)
                reserve(part.stat().st_size)
                for name in sorted(single):
                    single.copy(name, joined, f"episode_{episodes}")
                    joined[f"episode_{episodes}"].attrs["id"] = episodes
                    episodes += 1
                    steps += int(single[name].attrs["total_steps"])
    if not episodes:
        raise ValueError("None of the demonstrations has a usable step to export.")
    storage.update_metadata(
        {
            "dataset_id": dataset_id,
            "minari_version": minari.__version__,
            "total_episodes": episodes,
            "total_steps": steps,
            "dataset_size": storage.get_size(),
            "description": "Demonstrations exported by crossview.",
        }
    )
