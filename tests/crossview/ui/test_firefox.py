"""Firefox in a window, with the X server's own mouse and keyboard under a pointer lock.

Headless Chromium answers no input while its pointer is locked, and Playwright cannot open a page
in Debian's Firefox. So this one is asked through WebDriver BiDi, and only to load and to read.
"""

import contextlib
import json
import shutil

import pytest
import websockets.sync.client
from Xlib import XK, X
from Xlib.display import Display
from Xlib.ext import xtest

from envwrappers.demos import find_demos
from envwrappers.desktop.xvfb import VirtualDisplay
from tests.crossview.ui.harness import PATIENCE_S, serving
from tests.processes import wait_until

FIREFOX = shutil.which("firefox-esr")
LEFT_BUTTON, RIGHT_BUTTON = 1, 3
PREFERENCES = {"network.dns.disabled": True, "termsofuse.bypassNotification": True}
READY = "$('#status').textContent === 'Ready'"
SEED = "$('#setup [name=seed]').value"


class Firefox:
    def __init__(self, link, x_server):
        self._link, self._x_server = link, x_server
        self._ask("session.new", capabilities={})
        self._tab = self._ask("browsingContext.getTree")["contexts"][0]["context"]

    def load(self, url):
        self._ask("browsingContext.navigate", context=self._tab, url=url, wait="complete")
        self.until(READY)

    def read(self, expression):
        source = f"($ => JSON.stringify({expression}))(x => document.querySelector(x))"
        target = {"context": self._tab}
        reply = self._ask("script.evaluate", expression=source, target=target, awaitPromise=False)
        return json.loads(reply["result"].get("value", "null"))

    def until(self, expression):
        return wait_until(lambda: self.read(expression), expression, PATIENCE_S)

    def click(self, selector):
        self.until(f"$('{selector}')?.checkVisibility()")
        x, y = self.read(
            f"""($('{selector}').scrollIntoView(), (box => [
                mozInnerScreenX + box.x + box.width / 2, mozInnerScreenY + box.y + box.height / 2
            ])($('{selector}').getBoundingClientRect()))"""
        )
        self.send((X.MotionNotify, False), x=round(x), y=round(y))
        window = self._x_server.screen().root.query_pointer().child
        window.set_input_focus(X.RevertToParent, X.CurrentTime)  # There is no window manager.
        self.send(*button(LEFT_BUTTON))

    def key(self, name):
        code = self._x_server.keysym_to_keycode(XK.string_to_keysym(name))
        return (X.KeyPress, code), (X.KeyRelease, code)

    def send(self, *events, **place):
        for event in events:
            xtest.fake_input(self._x_server, *event, **place)
        self._x_server.sync()

    def _ask(self, method, **parameters):
        self._link.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        reply = json.loads(self._link.recv(PATIENCE_S))
        assert reply["type"] == "success", reply
        return reply["result"]


def button(number):
    return (X.ButtonPress, number), (X.ButtonRelease, number)


@pytest.fixture
def firefox(tmp_path_factory, monkeypatch):
    if not (FIREFOX and shutil.which("Xvfb")):
        pytest.skip("This needs Debian's firefox-esr and xvfb.")
    profile = tmp_path_factory.mktemp("firefox")
    lines = (f"user_pref({json.dumps(x)[1:-1]});\n" for x in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    with contextlib.closing(VirtualDisplay()) as screen:
        screen.start((1440, 1000), PATIENCE_S)
        monkeypatch.setenv("XAUTHORITY", screen.environment["XAUTHORITY"])
        screen.run([FIREFOX, "--profile", str(profile), "--remote-debugging-port=0", "about:blank"])
        announced = profile / "WebDriverBiDiServer.json"
        text = wait_until(
            lambda: announced.exists() and announced.read_text(), "a port", PATIENCE_S
        )
        address = f"ws://127.0.0.1:{json.loads(text)['ws_port']}/session"
        with (
            websockets.sync.client.connect(address, open_timeout=PATIENCE_S) as link,
            contextlib.closing(Display(screen.environment["DISPLAY"])) as x_server,
        ):
            yield Firefox(link, x_server)


def test_a_persons_own_hands_are_recorded_and_kept_after_a_restart(firefox, tmp_path):
    with serving(tmp_path, policy="random") as server:
        firefox.load(server.link)
        firefox.click("nav [data-tab=play]")
        firefox.until(f"{READY} && {SEED} === '0'")
        firefox.click("#view")
        firefox.until("$('#status').textContent === 'Recording'")
        press_w, release_w = firefox.key("w")
        firefox.send(press_w, *firefox.key("space"), *button(RIGHT_BUTTON))
        firefox.send((X.MotionNotify, True), x=40, y=0)
        actions = server.session.controller.episode.actions
        wait_until(lambda: sum(x["forward"] for x in actions) >= 8, "W is held", PATIENCE_S)
        firefox.send(*firefox.key("Escape"), release_w)
        firefox.until("!document.pointerLockElement && $('#status').textContent !== 'Recording'")
    firefox.until("!$('#disconnected').hidden")

    with serving(tmp_path, policy="random") as server:
        firefox.load(server.link)
        firefox.click("nav [data-tab=play]")
        firefox.click("#recordings .primary")
        firefox.until(f"{SEED} === '1'")
    [demo] = find_demos(tmp_path / "recordings", pytest.fail)
    actions = list(demo.actions(pytest.fail))
    pressed = {key: sum(x[key] for x in actions) for key in ("forward", "jump", "use", "attack")}
    assert pressed["forward"] >= 8 and pressed["jump"] and pressed["use"] and not pressed["attack"]
    assert sum(x["camera"] for x in actions) == pytest.approx([0, 0.15 * 40])
