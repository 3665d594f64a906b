import json

from benchmarks import imitation
from tests.envwrappers.demos.harness import basalt_line, turning_lines, write_segment


def compare(out, flags, *more):
    """Run the command, and return its results.json."""
    imitation.main(["--out", str(out), "--workers", "1", *flags.split(), *map(str, more)])
    return json.loads((out / "results.json").read_text())


def write_demos(folder, *names):
    """Write BASALT pairs in which the player turns right, faster and faster."""
    for number, name in enumerate(names):  # Each starts its own way, so that none is a copy.
        write_segment(folder / name, [basalt_line(0, dx=20.0 * number), *turning_lines(8)[1:]])
    return folder
