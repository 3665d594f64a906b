"""The browser page. ``command`` starts it, ``app`` has its routes and ``session`` plays."""

from pathlib import Path

DEFAULT_FOLDER = Path("runs/ui")
