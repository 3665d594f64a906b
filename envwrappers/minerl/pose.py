"""Minecraft's player position as the common pose."""

from __future__ import annotations

from collections.abc import Mapping

from envwrappers.camera import wrap_degrees


def pose_of(location: Mapping[str, float]) -> dict[str, float]:
    """Return the pose for MineRL's ``location_stats``, in blocks and degrees; y is up.

    Minecraft's angles are signed like the action, but its yaw counts whole turns too.

    >>> pose_of({"xpos": 1, "ypos": 64, "zpos": -2.5, "pitch": 10, "yaw": 630})
    {'x': 1.0, 'y': 64.0, 'z': -2.5, 'pitch': 10.0, 'yaw': -90.0}
    """
    return {
        **{axis: float(location[f"{axis}pos"]) for axis in "xyz"},
        "pitch": float(location["pitch"]),
        "yaw": wrap_degrees(float(location["yaw"])),
    }
