"""The twelve interaction tasks: scenes, judges and scripted teachers."""
