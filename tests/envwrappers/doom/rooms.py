"""Levels of one room, each known by where its player starts."""

import struct
import zipfile

from envwrappers.doom import DoomEnv
from envwrappers.doom.wad import pack_wad


def corners(x):
    return [(x - 100, -100), (x - 100, 100), (x + 100, 100), (x + 100, -100)]


def text_room(name, x, has_exit=False):
    """A UDMF map whose player starts at (x, 0), facing a wall that may be an exit switch."""
    text = f'namespace="zdoom"; thing{{x={x}.0;y=0.0;type=1;single=true;skill3=true;}}'
    text += 'sector{heightceiling=128;texturefloor="FLAT1";textureceiling="FLAT1";}'
    for n, (vx, vy) in enumerate(corners(x)):
        special = "special=243;playeruse=true;" if has_exit else ""
        text += f'vertex{{x={vx}.0;y={vy}.0;}} sidedef{{sector=0;texturemiddle="STARTAN2";}}'
        text += f"linedef{{v1={n};v2={(n + 1) % 4};sidefront={n};blocking=true;{special}}}"
    return [(name, b""), ("TEXTMAP", text.encode()), ("ENDMAP", b"")]


def binary_room(name, x, has_exit=False):
    """The same in Doom's own format."""
    lines = [struct.pack("<7h", n, (n + 1) % 4, 1, 11 * has_exit, 0, n, -1) for n in range(4)]
    return [
        (name, b""),
        ("THINGS", struct.pack("<5h", x, 0, 0, 1, 7)),
        ("LINEDEFS", b"".join(lines)),
        ("SIDEDEFS", struct.pack("<2h8s8s8sh", 0, 0, b"-", b"-", b"STARTAN2", 0) * 4),
        ("VERTEXES", b"".join(struct.pack("<2h", *corner) for corner in corners(x))),
        ("SECTORS", struct.pack("<2h8s8s3h", 0, 128, b"FLAT1", b"FLAT1", 192, 0, 0)),
    ]


def write_wad(file, *maps):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(pack_wad([lump for each in maps for lump in each]))
    return file


def write_pk3(file, members):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, lumps in members.items():
            archive.writestr(name, pack_wad(lumps))
    return file


def small_env(**arguments):
    return DoomEnv(resolution=(256, 144), **arguments)


def start_x(**arguments):
    with small_env(**arguments) as env:
        return round(env.reset(seed=0)[1]["pose"]["x"])
