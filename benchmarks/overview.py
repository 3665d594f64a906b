"""``crossview benchmark``: the shipped agents side by side, or else one on the twelve tasks."""

from __future__ import annotations

import sys
from dataclasses import fields

from benchmarks import interaction12
from benchmarks.core.command import run_command
from benchmarks.experiments.overview import Settings, run


def main(arguments: list[str] | None = None, *, program: str | None = None) -> None:
    """Any flag that ``Settings`` lacks, such as ``--policy``, asks for the twelve tasks alone."""
    arguments = sys.argv[1:] if arguments is None else arguments
    own = ["--" + each.name.replace("_", "-") for each in fields(Settings)] + ["--no-controls"]
    flags = {x.partition("=")[0].replace("_", "-") for x in arguments if x.startswith("--")}
    if asks_for_help := "--help" in flags or "-h" in arguments:
        print(
            f"{Settings.__doc__} That takes about five minutes, and these flags: "
            f"{', '.join(own)}.\nWith any other, such as --policy, this is the command:\n"
        )
    if asks_for_help or flags - set(own):
        interaction12.main(arguments, program=program)
    else:
        run_command("benchmark", Settings, run, arguments, program)


if __name__ == "__main__":
    main()
