"""The parts of each experiment, in a folder named after its script."""
