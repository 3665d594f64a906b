"""Makes a task of any Doom map: a start, a target, goal cameras, a judge and a teacher."""
