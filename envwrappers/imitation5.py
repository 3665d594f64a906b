"""Names of the imitation benchmark's tasks."""

IMITATION5 = ("combat_spider", "combat_zombie", "harvest_log", "harvest_seed", "find_cave")

#: A cave is found after more than this many steps in a row inside it: five seconds.
CAVE_STAY_STEPS = 100
