"""The parts of ``benchmarks/analyses.py``."""
