"""The engine's command line, which a game holds as ``game_args``."""

from __future__ import annotations

import re

import vizdoom as vzd

#: A switch such as ``-file`` or ``+sv_noautoaim``, and then its values.
Argument = list[str]

_WORD = re.compile(r'(?:"[^"]*"|\S)+')
_SWITCH = re.compile(r"[-+](?![\d.])|-[024]$")


def arguments_of(game: vzd.DoomGame) -> list[Argument]:
    """Return a game's arguments, with the switches in lower case. Double quotes keep spaces."""
    arguments: list[Argument] = []
    for quoted in _WORD.findall(game.get_game_args()):
        word = quoted.replace('"', "")
        is_value = arguments and len(arguments[-1]) == 1 and re.fullmatch(r"-[\d.]+", word)
        if _SWITCH.match(quoted) and not is_value:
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
