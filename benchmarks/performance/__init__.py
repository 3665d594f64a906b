"""The parts of the scripts that measure speed, scale and endurance."""
