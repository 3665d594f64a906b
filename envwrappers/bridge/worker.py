"""The script that the engine's Python runs: ``worker.py DRIVER_FILE SOCKET_FD``.

It builds the file's ``Driver`` and calls its methods on request. Requests use a socket of
their own, so nothing that the engine prints can reach them. It needs only Python 3.8 and any
numpy, and nothing of ours is installed beside it.
"""

from __future__ import annotations

import importlib.util
import socket
import sys
import traceback
from pathlib import Path
from typing import Any


def load_file(file: Path) -> Any:
    """Import a file by its path, which keeps our folders from shadowing the engine's modules."""
    spec = importlib.util.spec_from_file_location(f"crossview_{file.parent.name}_{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def failure_reply(error: BaseException) -> dict[str, Any]:
    """Describe an error. A driver names one ``BadSetting`` or ``Unavailable`` to say it is that."""
    name = type(error).__name__
    kind = "Unavailable" if isinstance(error, ImportError) else name
    return {"error": kind, "message": str(error) if name in _OUR_ERRORS else f"{name}: {error}"}


_OUR_ERRORS = ("BadSetting", "Unavailable")


def serve(driver_file: Path, connection: socket.socket) -> None:
    wire = load_file(Path(__file__).with_name("wire.py"))
    driver = None
    while True:
        try:
            request = wire.receive(connection)
        except EOFError:
            return
        try:
            if driver is None:
                driver = load_file(driver_file).Driver(**request["arguments"])
                reply = wire.encode({"result": None})
            else:
                result = getattr(driver, request["method"])(**request["arguments"])
                reply = wire.encode({"result": result})
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            reply = wire.encode(failure_reply(error))
        wire.send(connection, reply)


if __name__ == "__main__":
    if Path(sys.path[0]).resolve() == Path(__file__).resolve().parent:
        del sys.path[0]
    channel = socket.socket(fileno=int(sys.argv[2]))
    channel.set_inheritable(False)  # Or Java would hold it open after this process has died.
    serve(Path(sys.argv[1]), channel)
