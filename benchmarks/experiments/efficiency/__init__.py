"""The parts of the efficiency benchmark."""
