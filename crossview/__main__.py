"""Runs the command as ``python -m crossview``."""

from crossview.cli import main

if __name__ == "__main__":
    main()
