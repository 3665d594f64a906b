"""One window of an X display: finding it, photographing it, and checking who would get input."""

from __future__ import annotations

import contextlib
import fnmatch
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import mss
import numpy as np
from Xlib import X, error
from Xlib.display import Display

_FOCUS_WAIT_S = 2.0  # A window manager raises and focuses a window in its own time.
_POLL_S = 0.02
_CLAIM_WAIT_S = 1.0  # For the server to notice that the last owner has gone.


class WindowProblem(Exception):
    """The window cannot be played. The message says why, for the user."""


class Area(NamedTuple):
    """A rectangle of the screen, in pixels."""

    left: int
    top: int
    width: int
    height: int


class XWindow:
    """The window with this id, or with this title, in which ``*`` stands for any text."""

    def __init__(self, display_name: str, wanted: int | str, wait_s: float) -> None:
        # Unless told "unix", python-xlib answers a missing local display by trying TCP.
        address = f"unix/{display_name}" if display_name.startswith(":") else display_name
        try:
            self.display = Display(address)
        except (error.DisplayError, error.ConnectionClosedError) as cause:
            raise WindowProblem(f"cannot open the display {display_name}: {cause}") from cause
        if not self.display.has_extension("XTEST"):
            raise WindowProblem(f"the display {display_name} lacks the XTEST extension")
        self._root = self.display.screen().root
        self._window = self._find(wanted, time.monotonic() + wait_s)
        self._claim = self.display.get_atom("_CROSSVIEW_INPUT")
        self._has_claim = False
        self._screen = mss.MSS(display=display_name)

    def claim_input(self) -> None:
        """Become the display's only player, for it has one keyboard and one pointer.

        The claim is an X selection, so the server drops it when this process ends in any way.
        """
        give_up = time.monotonic() + _CLAIM_WAIT_S
        while not self._has_claim:
            with self._alone():
                if self.display.get_selection_owner(self._claim) == X.NONE:
                    self._root.set_selection_owner(self._claim, X.CurrentTime)
                    self._has_claim = True
                    return
            if time.monotonic() > give_up:
                raise WindowProblem(
                    "the display's keyboard and mouse are in use by another environment, in this "
                    "or another process. Close that one, or give each a display of its own"
                )
            time.sleep(_POLL_S)

    def give_up_input(self) -> None:
        nobody = self.display.create_resource_object("window", X.NONE)
        nobody.set_selection_owner(self._claim, X.CurrentTime)
        self._has_claim = False
        self.display.sync()

    def area(self) -> Area:
        if self._window.get_attributes().map_state != X.IsViewable:
            raise WindowProblem("the window is hidden or minimised")
        size, corner = self._window.get_geometry(), self._root.translate_coords(self._window, 0, 0)
        return Area(corner.x, corner.y, size.width, size.height)

    def capture(self) -> np.ndarray:
        """Return what the screen shows in the window's place, as BGRA."""
        area, screen = self.area(), self._root.get_geometry()
        right, bottom = area.left + area.width, area.top + area.height
        if min(area.left, area.top) < 0 or right > screen.width or bottom > screen.height:
            raise WindowProblem("part of the window is off the screen; move or shrink it")
        return np.asarray(self._screen.grab(area._asdict()))

    def pointer(self) -> tuple[int, int]:
        """Return the pointer's (x, y) from the window's top left corner."""
        pointer = self._window.query_pointer()
        return pointer.win_x, pointer.win_y

    def centre_pointer(self) -> None:
        area = self.area()
        self._window.warp_pointer(area.width // 2, area.height // 2)

    @contextlib.contextmanager
    def receiving_input(self, may_take_focus: bool) -> Iterator[None]:
        """Run a block while the keyboard's focus and the pointer are certainly in the window."""
        give_up = time.monotonic() + _FOCUS_WAIT_S
        while True:
            # With other clients stopped, none can take the focus between the check and the input.
            with self._alone():
                if not (problem := self._why_input_would_stray()):
                    yield
                    return
            if not may_take_focus or time.monotonic() > give_up:
                raise WindowProblem(f"{problem}, so no input was sent")
            self._take_focus()
            time.sleep(_POLL_S)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        self.display.grab_server()
        try:
            yield
        finally:
            self.display.ungrab_server()
            self.display.sync()

    def _take_focus(self) -> None:
        self._window.configure(stack_mode=X.Above)
        self._window.set_input_focus(X.RevertToParent, X.CurrentTime)
        if not self._has_pointer():
            self.centre_pointer()
        self.display.sync()

    def _why_input_would_stray(self) -> str | None:
        self.area()
        if not self._has_focus():
            return "the keyboard's focus is on another window"
        return None if self._has_pointer() else "the pointer is over another window"

    def _has_focus(self) -> bool:
        focus = self.display.get_input_focus().focus
        while not isinstance(focus, int):  # A plain number: the root's parent, or no window.
            if focus == self._window:
                return True
            focus = focus.query_tree().parent
        return False

    def _has_pointer(self) -> bool:
        under = self._root
        while under := under.query_pointer().child:
            if under == self._window:
                return True
        return False

    def _find(self, wanted: int | str, give_up: float) -> Any:
        while True:
            shown = dict(self._shown_windows(self._root))
            matches = [each for each, title in shown.items() if _is_named(each.id, title, wanted)]
            if len(matches) == 1:
                return matches[0]
            if matches or time.monotonic() > give_up:
                listed = [f"{each.id:#x} {shown[each]!r}" for each in shown if shown[each]]
                raise WindowProblem(
                    f"{len(matches)} windows match {wanted!r}. "
                    f"The ids and titles on the display are: {', '.join(listed) or 'none'}"
                )
            time.sleep(_POLL_S)

    def _shown_windows(self, parent: Any) -> Iterator[tuple[Any, str]]:
        for child in parent.query_tree().children:
            with contextlib.suppress(error.BadWindow):  # It closed while we looked.
                if child.get_attributes().map_state == X.IsViewable:
                    yield child, self._title(child)
                    yield from self._shown_windows(child)

    def _title(self, window: Any) -> str:
        for name, encoding in (("_NET_WM_NAME", "utf-8"), ("WM_NAME", "latin-1")):
            title = window.get_full_property(self.display.get_atom(name), X.AnyPropertyType)
            if title:
                return bytes(title.value).decode(encoding, errors="replace")
        return ""


def _is_named(window_id: int, title: str, wanted: int | str) -> bool:
    if isinstance(wanted, int):
        return window_id == wanted
    # Titles such as "Game [OpenGL]" hold brackets, which fnmatch would read as a set.
    return bool(title) and fnmatch.fnmatchcase(title, wanted.replace("[", "[[]"))
