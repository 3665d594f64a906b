"""The parts of the benchmark at ten times the usual size."""
