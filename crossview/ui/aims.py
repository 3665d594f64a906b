"""Says how a task is won, to the person who plays or judges it."""

from __future__ import annotations

_OF_ANY_ENGINE = {
    "combat_spider": "Kill the spider.",
    "combat_zombie": "Kill the zombie.",
    "combat_beast": "Kill the beast.",
    "hunt_animal": "Kill the sheep or the cow.",
    "harvest_log": "Hit a tree until it drops a log, and walk over the log to collect it.",
    "harvest_seed": "Break tall grass until a tuft drops seeds, and collect them.",
    "find_cave": "Find the cave, and stay inside it for five seconds.",
    "findcave": "Find a cave without digging down, and end the episode inside it.",
    "waterfall": "Make a waterfall, and end the episode with a good view of it.",
    "animalpen": "Build a pen beside a house, with two animals of one kind in it.",
    "villagehouse": "Build a house in the village's style, and show it.",
    "treechop": "Chop trees and collect their logs.",
}
_IN_DOOM = {
    "hunt_fence": "Hit the sheep twice.",
    "hunt_cowonly": "Hit the cow twice.",
    "mine_emerald": "Hit the ore four times.",
    "mine_coal": "Take the pickaxe from slot 2, and hit the ore three times.",
    "interact_chest": "Walk up to the chest, and press the right button.",
    "interact_house": "Use the door, and then the chest inside.",
    "navigate_village": "Reach the sandstone house.",
    "navigate_ocean": "Reach the water. Lava kills.",
    "tool_fire": "Take the flint and steel from slot 3, and use it on the tree.",
    "tool_lava": "Look down, and use the bucket on the lava.",
    "place_minecart": "Look down, and use the minecart on the track.",
    "place_door": "Look down, and use the door on the diamond block. There is one try.",
}
_BY_INTERACTION = {
    "approach": "Walk up to it, and leave it unharmed.",
    "hunt": "Attack it until it dies.",
    "mine": "Attack it until it breaks.",
    "use": "Walk up to it, and press the right button.",
}


def aim_of(engine: str, task: object, interaction: str | None, judged: bool) -> str:
    """Describe a task by its name, or failing that by its goal's interaction.

    >>> aim_of("doom", "any", "hunt", judged=True)
    'The task: hunt the marked object. Attack it until it dies.'
    """
    name = str(task).lower()
    how = _IN_DOOM.get(name) if "doom" in engine.lower() else None
    if interaction in (None, "none"):
        # MineRL's ids hold their task's name, as MineRLBasaltFindCave-v0 does.
        known = (text for each, text in _OF_ANY_ENGINE.items() if each in name)
        sentences = [next(known, "Play the game by its own rules.")]
    else:
        sentences = [f"The task: {interaction} the marked object."]
        sentences.append(how or _BY_INTERACTION.get(str(interaction), ""))
    return " ".join(filter(None, [*sentences, "" if judged else "Nothing judges success here."]))
