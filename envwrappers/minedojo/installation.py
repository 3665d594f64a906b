"""What MineDojo needs from the machine, and how to provide it."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace
from pathlib import Path

from envwrappers.bridge import EnginePackage
from envwrappers.diagnosis import Finding, find_display, find_java_8, find_program

_REQUIREMENTS = shlex.quote(str(Path(__file__).with_name("requirements.txt")))
_PYTHON = "~/.venvs/minedojo/bin/python"
PACKAGE = EnginePackage(
    "minedojo",
    "minedojo",
    "python3.11 -m venv ~/.venvs/minedojo  # Python 3.9 and 3.10 work too.\n"
    f"{_PYTHON} -m pip install --no-deps -r {_REQUIREMENTS}\n"
    f"crossview use minedojo {_PYTHON}",
)
_LOST_PLUGIN = "com.github.SpongePowered:MixinGradle:dcfaf61"
_BUILT_GAME = "build/libs/MalmoMod-0.37.0-fat.jar"
# The remedy of https://github.com/MineDojo/MineDojo/issues/113.
_MEND_BUILD = f"""\
The plugin has gone from its repository. These commands build with a user's copy of it:
git clone https://github.com/verityw/MixinGradle-dcfaf61 ~/minedojo-maven/MixinGradle-dcfaf61
sed -i -e "s|^    repositories {{{{|& maven {{{{ url 'file://$HOME/minedojo-maven' }}}}|" \\
    -e 's|{_LOST_PLUGIN}|MixinGradle-dcfaf61:MixinGradle:dcfaf61|' \\
    -e 's|brandonhoughton:[Ff]orge[Gg]radle|MineDojo:ForgeGradle|' \\
    -e "s|File('src/main/resources/schemas|File(projectDir, 'src/main/resources/schemas|" \\
    {{script}}"""


def find_build(python: str) -> Finding:
    """Check that Gradle can build the installed MineDojo's game, or has no need to."""
    game = PACKAGE.folder(python) / "sim/Malmo/Minecraft"
    script = game / "build.gradle"
    if (game / _BUILT_GAME).is_file():
        return Finding("game's build", True, str(game / _BUILT_GAME))
    if not script.is_file():
        return Finding("game's build", False, f"{script} is missing", PACKAGE.install)
    if _LOST_PLUGIN.encode() in script.read_bytes():
        fix = _MEND_BUILD.format(script=shlex.quote(str(script)))
        return Finding("game's build", False, f"{script} asks for {_LOST_PLUGIN}", fix)
    return Finding("game's build", True, f"{script} is mended")


def find_game_needs(python: str) -> list[Finding]:
    """Check for Java and a display as the worker sees them, with its Python's folder on PATH."""
    return [find_java_8(python), _find_screen(Path(python).parent)]


def _find_screen(python_folder: Path) -> Finding:
    """Without a display, or when told to, MineDojo starts the game under ``xvfb-run``."""
    display = find_display()
    if display.met and os.environ.get("MINEDOJO_HEADLESS") != "1":
        return display
    xvfb = find_program("xvfb-run", "sudo apt install xvfb xauth", also_in=[str(python_folder)])
    return replace(xvfb, need="display", detail=f"headless, with xvfb-run: {xvfb.detail}")
