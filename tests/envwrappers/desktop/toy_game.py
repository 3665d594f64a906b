"""A small X11 program that writes down the input it gets, a JSON line each.

Its left half is red and its right half blue, and it turns green for good at the first G.
With --mouse look it reads and re-centres the pointer every frame, as a first-person game does.
With --mouse raw it reads the device's own motion, and with --mouse cursor it ignores the pointer.
"""

import argparse
import json
import struct
import time

from Xlib import XK, X
from Xlib.display import Display
from Xlib.ext import ge, xinput

FRAME_S = 0.01
KEY_NAMES = {number: name[3:] for name, number in vars(XK).items() if name.startswith("XK_")}


def raw_motion(data):
    """Return (x, y) from the body of an XIRawEvent."""
    (mask_words,) = struct.unpack_from("=H", data, 12)
    axes, offset, moves = data[22], 22 + 4 * mask_words, [0, 0]
    for axis in (0, 1):
        if axes >> axis & 1:
            (moves[axis],) = struct.unpack_from("=i", data, offset)
            offset += 8
    return moves


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("log", type=argparse.FileType("w"))
    parser.add_argument("title")
    parser.add_argument("area", type=int, nargs=4)
    parser.add_argument("--mouse")
    args = parser.parse_args()
    width, height = args.area[2:]

    def note(*fields):
        print(json.dumps(fields), file=args.log, flush=True)

    display = Display()
    display.change_keyboard_control(auto_repeat_mode=X.AutoRepeatModeOff)
    root = display.screen().root
    mask = X.KeyPressMask | X.KeyReleaseMask | X.ButtonPressMask | X.ButtonReleaseMask
    window = root.create_window(*args.area, 0, X.CopyFromParent, event_mask=mask | X.ExposureMask)
    title_atoms = display.get_atom("_NET_WM_NAME"), display.get_atom("UTF8_STRING")
    window.change_property(*title_atoms, 8, args.title.encode())
    window.map()
    if args.mouse == "raw":
        display.xinput_query_version()
        root.xinput_select_events([(xinput.AllMasterDevices, xinput.RawMotionMask)])
    colours, looking = (0xFF0000, 0x0000FF), False

    def paint():
        for half, colour in enumerate(colours):
            brush = window.create_gc(foreground=colour)
            window.fill_rectangle(brush, half * width // 2, 0, width // 2, height)
        display.sync()

    paint()
    note("ready", window.id)
    while True:
        while display.pending_events():
            event = display.next_event()
            if event.type in (X.KeyPress, X.KeyRelease):
                key = KEY_NAMES[display.keycode_to_keysym(event.detail, 0)]
                if key == "g":
                    colours = 0x00FF00, 0x00FF00
                    paint()
                note("down" if event.type == X.KeyPress else "up", key, event.time)
            elif event.type in (X.ButtonPress, X.ButtonRelease):
                note("down" if event.type == X.ButtonPress else "up", event.detail, event.time)
            elif event.type == ge.GenericEventCode:
                note("moved", *raw_motion(event.data))
            elif event.type == X.Expose:
                paint()
        if args.mouse == "look":
            display.grab_server()  # No move can slip in between the reading and the re-centring.
            had_focus, looking = looking, display.get_input_focus().focus == window
            pointer = window.query_pointer()
            move = pointer.win_x - width // 2, pointer.win_y - height // 2
            if looking and any(move):
                window.warp_pointer(width // 2, height // 2)
            display.ungrab_server()
            display.sync()
            if looking and not had_focus:
                note("looking")
            elif looking and any(move):
                note("moved", *move)
        time.sleep(FRAME_S)


if __name__ == "__main__":
    main()
