"""The ``crossview`` command."""
