"""Files, locks, processes and progress. Nothing here knows of a game."""
