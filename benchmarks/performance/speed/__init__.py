"""The rows of ``benchmarks/speed.py``: a module for each kind of work."""
