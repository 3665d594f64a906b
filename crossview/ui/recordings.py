"""A person's recordings: undecided at first, then kept or discarded, then indexed."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crossview.ui.folders import Folders, file_name, free_stem
from crossview.ui.messages import Place
from envwrappers import FIRST_EVALUATION_SEED, engines
from envwrappers.demos import Demo, find_demos
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.runtime.files import replacing, write_atomically
from policies import SBCPolicy

NOBODY = "someone"


def agent_name(person: str) -> str:
    return f"{person} (person)"


class Recordings:
    """All of it is read from the disk, so a restart forgets nothing."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._places: dict[Place, Path] = {
            "undecided": folders.undecided,
            "kept": folders.recordings,
            "discarded": folders.discarded / "new",
            "removed": folders.discarded / "kept",
        }

    def rows(self, engine: str, task: str) -> list[dict[str, Any]]:
        """List all but other tasks' kept ones, newest first. A decision moves no row."""
        remove_dead_drafts(self._folders.undecided)  # What a kill or a full disk cut off.
        found = [
            (demo, place)
            for place in self._places
            for demo in (self.kept(engine, task) if place == "kept" else self._in(place))
        ]
        found.sort(key=lambda each: (-each[0].video.stat().st_mtime_ns, each[0].video.name))
        return [self._row(demo, place) for demo, place in found]

    def kept(self, engine: str, task: str) -> list[Demo]:
        return list(self._folders.demos_in(self.kept_folder(engine, task)))

    def kept_folder(self, engine: str, task: str) -> Path:
        return self._folders.recordings / file_name(engine, task)

    def kept_seeds(self, engine: str, task: str) -> set[int]:
        return _seeds_of(self.kept(engine, task))

    def next_seed(self, engine: str, task: str) -> int:
        """Return the training seed at which play of this task left off."""
        folder = self.kept_folder(engine, task)
        waiting = _seeds_of([x for x in self._in("undecided") if self._home_of(x) == folder])
        after_kept = {seed + 1 for seed in self.kept_seeds(engine, task)}
        return max((x for x in waiting | after_kept if x < FIRST_EVALUATION_SEED), default=0)

    def named(self, name: str, place: Place = "undecided") -> Demo:
        if (demo := next((x for x in self._in(place) if x.name == name), None)) is None:
            raise ValueError(f"No {place} recording is called {name!r}.")
        return demo

    def keep(self, name: str, person: str = NOBODY) -> None:
        """Keep an undecided recording. If nobody has signed it, it becomes this person's."""
        demo = self.named(name)
        if person != NOBODY and demo.metadata.get("agent") == agent_name(NOBODY):
            amend(demo, {"agent": agent_name(person)})
        _move(demo, self._home_of(demo))

    def discard(self, name: str, place: Place = "undecided") -> None:
        """Put a recording where no search finds it, until ``restore`` or ``delete_discarded``."""
        self._transfer(name, place, "removed" if place == "kept" else "discarded")

    def restore(self, name: str, place: Place) -> None:
        self._transfer(name, place, "kept" if place == "removed" else "undecided")

    def delete_discarded(self) -> None:
        for demo in (*self._in("discarded"), *self._in("removed")):
            demo.delete()

    def index(self, engine: str, task: str) -> tuple[Path, SBCPolicy]:
        """Make or update the S-BC agent of a task. Only new recordings are encoded."""
        folder = self.kept_folder(engine, task)
        if not (kept := self.kept(engine, task)):
            raise ValueError("Keep a recording of this task first.")
        if len(find_demos(folder, on_problem=lambda problem: None)) > len(kept):
            raise ValueError(f"A link in {folder} leads elsewhere. Give that place with --folders.")
        checkpoint = self._folders.agents / f"sbc-{folder.name}"
        policy = SBCPolicy.from_demos(folder, index=self._folders.cache / "index")
        policy.save(checkpoint)
        return checkpoint, policy

    def _in(self, place: Place) -> list[Demo]:
        return list(self._folders.demos_in(self._places[place]))

    def _home_of(self, demo: Demo) -> Path:
        engine = demo.metadata.get("engine")
        short_name = next((x.name for x in engines().values() if x.id == engine), str(engine))
        return self.kept_folder(short_name, demo.metadata.get("menu_task", ""))

    def _transfer(self, name: str, source: Place, target: Place) -> None:
        _move(self.named(name, source), (self._places[target] / name).parent)

    def _row(self, demo: Demo, place: Place) -> dict[str, Any]:
        name = demo.video.relative_to(self._places[place]).with_suffix("").as_posix()
        steps = demo.metadata.get("steps", 0)
        return {"name": name, "place": place, "steps": steps, "outcome": demo.outcome}


def amend(demo: Demo, changes: Mapping[str, Any]) -> None:
    """Correct a saved recording's metadata, with what changed while it was played."""
    content = json.dumps({**demo.metadata, **changes}, indent=2).encode() + b"\n"
    write_atomically(demo.metadata_file, content)


def _seeds_of(demos: list[Demo]) -> set[int]:
    return {seed for demo in demos if (seed := demo.metadata.get("seed")) is not None}


def _move(demo: Demo, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stem = free_stem(folder, demo.video.stem)
    # Moving the video decides where it is, so its other files are in both places until then.
    for file in filter(Path.exists, demo.files):
        place = folder / file.name.replace(demo.video.stem, stem, 1)
        if file == demo.video:
            file.rename(place)
        else:
            with file.open("rb") as source, replacing(place) as copy:
                shutil.copyfileobj(source, copy)
    demo.delete()
