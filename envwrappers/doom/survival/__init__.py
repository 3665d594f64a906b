"""Tasks without a goal, in one shared world: fighting, harvesting and finding a cave."""
