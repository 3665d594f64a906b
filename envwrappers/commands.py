"""How command lines end when something goes wrong."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from envwrappers.errors import EngineCrashed, EngineUnavailable

_INTERRUPTED_EXIT_CODE = 130


@contextlib.contextmanager
def reporting_errors(on_interrupt: str = "Interrupted.") -> Iterator[None]:
    """Exit with a message, not a traceback, on bad input, an engine's failure or Ctrl-C."""
    try:
        yield
    except (ValueError, OSError, EngineCrashed, EngineUnavailable) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print(on_interrupt, file=sys.stderr)
        sys.exit(_INTERRUPTED_EXIT_CODE)
