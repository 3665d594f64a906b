"""What the methods that tune a VPT on demonstrations, BC and GAIL, have in common."""
