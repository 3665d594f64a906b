"""The engine's command line, which a game holds as ``game_args``."""

from __future__ import annotations

import re

import vizdoom as vzd

#: A switch such as ``-file`` or ``+sv_noautoaim``, and then its values.
Argument = list[str]

_WORD = re.compile(r'(?:"[^"]*"|\S)+')
_SWITCH = re.compile(r"[-+](?![\d.])")
_REFUSED = {
    "the game has one player": r"-(host|join)|\+addbot",
    "the agent plays each episode from its start": (
        r"-(playdemo|timedemo|record|loadgame|norun)"
        r"|\+(playdemo|timedemo|record|recordmap|load|open|changemap|pause|quit|exit|endgame)"
    ),
    "observations are the player's own view, at 16:9 and 106 degrees": (
        r"-(nodraw|noblit)|\+(fov|chase|togglemap|vid_aspect|vid_setmode|viz_screen_format)"
    ),
    "poses and masks need what it hides": r"\+viz_(nocheat|labels)",
    "the environment drives the engine": (
        r"\+viz_(async|allow_input|controlled|instance_id|spectator|override_player|seed"
        r"|window_hidden|noxserver|soft_audio|nosound)"
    ),
}


def arguments_of(game: vzd.DoomGame) -> list[Argument]:
    """Return a game's arguments, with the switches in lower case. Double quotes keep spaces."""
    arguments: list[Argument] = []
    for quoted in _WORD.findall(game.get_game_args()):
        word = quoted.replace('"', "")
        if _SWITCH.match(quoted):
            arguments.append([word.lower()])
        elif arguments:
            arguments[-1].append(word)
        else:
            raise ValueError(f"game_args starts with {word!r}, and not with a switch like -file.")
    return arguments


def set_arguments(game: vzd.DoomGame, arguments: list[Argument]) -> None:
    """Replace a game's arguments."""
    # Each space is quoted by itself, since ViZDoom keeps only one of several in a row.
    words = (word.replace(" ", '" "') or '""' for argument in arguments for word in argument)
    game.set_game_args(" ".join(words))


def values_of(game: vzd.DoomGame, switch: str) -> list[str]:
    """Return the values that follow this switch, wherever it is given."""
    return [value for name, *values in arguments_of(game) if name == switch for value in values]


def take_values(game: vzd.DoomGame, switch: str) -> list[str]:
    """Remove a switch, and return the values that it was last given."""
    arguments = arguments_of(game)
    set_arguments(game, [each for each in arguments if each[0] != switch])
    return next((values for name, *values in reversed(arguments) if name == switch), [])


def is_switched_on(game: vzd.DoomGame, variable: str) -> bool:
    """Say whether the arguments leave a console variable such as ``cl_run`` true."""
    values = [value for name, value in _settings(game) if name == f"+{variable}"]
    return bool(values) and values[-1] not in ("", "0", "false")


def check_arguments(game: vzd.DoomGame) -> None:
    """Refuse an argument under which the environment would not be what its docs say."""
    for name, value in _settings(game):
        is_the_default = name in ("+viz_nocheat", "+viz_async") and value in ("0", "false")
        for reason, pattern in _REFUSED.items():
            if re.fullmatch(pattern, name) and not is_the_default:
                raise ValueError(f"remove {name} from game_args, since {reason}.")


def _settings(game: vzd.DoomGame) -> list[tuple[str, str]]:
    """Return each switch with its first value, reading ``+set name`` as ``+name``."""
    lowered = ([word.lower() for word in [*each, "", ""]] for each in arguments_of(game))
    return [(f"+{x[1]}", x[2]) if x[0] == "+set" else (x[0], x[1]) for x in lowered]
