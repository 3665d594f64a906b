"""A person's recordings: undecided at first, then kept or discarded, then indexed."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from crossview.ui.folders import Folders, file_name, files_of, free_stem
from envwrappers import engines
from envwrappers.demos import Demo, find_demos
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.files import replacing
from policies import SBCPolicy


class Recordings:
    """All of it is read from the disk, so a restart forgets nothing."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def describe(self, engine: str, task: str) -> dict[str, Any]:
        remove_dead_drafts(self._folders.undecided)  # What a kill or a full disk cut off.
        undecided = sorted(self._undecided(), key=lambda demo: -demo.video.stat().st_mtime)
        return {
            "undecided": [*map(_summary, undecided)],
            "kept": len(self.kept(engine, task)),
        }

    def kept(self, engine: str, task: str) -> list[Demo]:
        return list(self._folders.demos_in(self._kept_folder(engine, task)))

    def keep(self, name: str) -> None:
        demo = self._named(name)
        engine = demo.metadata.get("engine")
        short_name = next((x.name for x in engines().values() if x.id == engine), str(engine))
        folder = self._kept_folder(short_name, demo.metadata.get("menu_task", ""))
        folder.mkdir(parents=True, exist_ok=True)
        stem = free_stem(folder, demo.video.stem)
        # Moving the video decides where it is, so its other files are in both places until then.
        for file in filter(Path.exists, files_of(demo)):
            place = folder / file.name.replace(demo.video.stem, stem, 1)
            if file == demo.video:
                file.rename(place)
            else:
                with file.open("rb") as source, replacing(place) as copy:
                    shutil.copyfileobj(source, copy)
        demo.delete()

    def discard(self, name: str) -> None:
        self._named(name).delete()

    def index(self, engine: str, task: str) -> Path:
        """Make or update the S-BC agent of a task. Only new recordings are encoded."""
        folder = self._kept_folder(engine, task)
        if not (kept := self.kept(engine, task)):
            raise ValueError("Keep a recording of this task first.")
        if len(find_demos(folder, on_problem=lambda problem: None)) > len(kept):
            raise ValueError(f"A link in {folder} leads elsewhere. Give that place with --folders.")
        checkpoint = self._folders.agents / f"sbc-{folder.name}"
        SBCPolicy.from_demos(folder, index=self._folders.cache / "index").save(checkpoint)
        return checkpoint

    def _kept_folder(self, engine: str, task: str) -> Path:
        return self._folders.recordings / file_name(engine, task)

    def _undecided(self) -> list[Demo]:
        return list(self._folders.demos_in(self._folders.undecided))

    def _named(self, name: str) -> Demo:
        if (demo := next((x for x in self._undecided() if x.name == name), None)) is None:
            raise ValueError(f"No undecided recording is called {name!r}.")
        return demo


def _summary(demo: Demo) -> dict[str, Any]:
    facts = demo.metadata
    ending = facts.get("failure") or ("ended" if facts.get("complete") else "stopped")
    outcome = "success" if facts.get("success") else ending
    return {"name": demo.name, "steps": facts.get("steps", 0), "outcome": outcome}
