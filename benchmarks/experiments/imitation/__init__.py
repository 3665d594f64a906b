"""The parts of ``benchmarks/imitation.py``: S-BC, BC and GAIL side by side."""
