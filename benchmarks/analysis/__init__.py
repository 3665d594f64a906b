"""The public calls of ``benchmarks/analyses.py``."""
