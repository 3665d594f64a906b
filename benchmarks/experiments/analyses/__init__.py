"""The parts of analyses.py."""
