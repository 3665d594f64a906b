"""What every command line does about mistakes and failures."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from envwrappers.errors import EngineCrashed, EngineUnavailable
from envwrappers.runtime.addresses import without_tokens
from envwrappers.runtime.workers import WorkerLost

_INTERRUPTED_EXIT_CODE = 130


@contextlib.contextmanager
def reporting_errors(on_interrupt: str = "Interrupted.") -> Iterator[None]:
    """Exit with a message, not a traceback, on bad input, an engine's failure or Ctrl-C.

    A warning is shown as its message alone, since the line that raised it is not the user's.
    """
    usual_format = warnings.formatwarning
    warnings.formatwarning = _format_warning
    try:
        yield
    except (ValueError, OSError, EngineCrashed, EngineUnavailable, WorkerLost) as error:
        sys.exit(_shown(f"Error: {error}"))
    except KeyboardInterrupt:
        print(on_interrupt, file=sys.stderr)
        sys.exit(_INTERRUPTED_EXIT_CODE)
    finally:
        warnings.formatwarning = usual_format


@contextlib.contextmanager
def resumable_work(advice: str = "Run the same command again to resume.") -> Iterator[None]:
    """Like ``reporting_errors``, and says how to go on after Ctrl-C or a full disk."""
    with reporting_errors(f"Interrupted. {advice}"):
        try:
            yield
        except OSError as error:
            # ffmpeg and safetensors give no errno, only its words.
            if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
                raise
            sys.exit(f"{_shown(f'Error: {error}')}\nThe disk is full, so make room. {advice}")


def without_repeats(arguments: list[str] | None) -> list[str]:
    """Return a command's arguments, refusing a repeated flag, whose first values would be lost."""
    arguments = sys.argv[1:] if arguments is None else arguments
    flags = [argument.partition("=")[0] for argument in arguments if argument.startswith("--")]
    for flag in flags:
        if flags.count(flag) > 1:
            raise ValueError(f"{flag} is given twice. Give it once, with all its values after it.")
    return arguments


def printable(text: str) -> str:
    """Escape what a file's name or a side file could use to command the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _shown(message: str) -> str:
    return "\n".join(map(printable, without_tokens(message).expandtabs().splitlines()))


def _format_warning(message: Warning | str, *where: Any, **line: Any) -> str:
    return _shown(f"Warning: {message}") + "\n"
