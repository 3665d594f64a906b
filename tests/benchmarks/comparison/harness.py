import json

from benchmarks import imitation
from tests.envwrappers.demos.harness import turning_lines, write_segment


def compare(out, flags, *more):
    """Run the command, and return its results.json."""
    imitation.main(["--out", str(out), "--workers", "1", *flags.split(), *map(str, more)])
    return json.loads((out / "results.json").read_text())


def write_demos(folder, *names):
    """Write BASALT pairs in which the player turns right, faster and faster."""
    for name in names:
        write_segment(folder / name, turning_lines(8))
    return folder
