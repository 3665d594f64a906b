"""The report's public names: write a run's ``results.json`` and ``report.html``."""

from benchmarks.core.report import Report
from benchmarks.core.sections import Figure, Section, Table

__all__ = ["Figure", "Report", "Section", "Table"]
