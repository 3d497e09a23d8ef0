"""RViz's layout for a rig, made from `config/mufora.rviz`."""

import copy
import struct
from dataclasses import dataclass

import yaml

from mufora.files import CONFIG, read_text

BASE_LAYOUT = CONFIG / "mufora.rviz"
_PICTURE, _GAUGE, _RAW_CLOUD = "Overlay", "Weather", "Raw cloud"
_LEFT, _RIGHT, _BOTTOM = 0, 1, 3
"""Qt's dock areas."""
_COLUMN, _WHOLE_WIDTH, _HEIGHT, _GAUGE_HEIGHT, _TITLE = 960, 1560, 900, 300, 22
Docks = list[tuple[str, int]]
"""Each panel's name and height."""


@dataclass(frozen=True)
class Setup:
    """What there is to show."""

    has_cameras: bool = True
    has_lidars: bool = True
    all_round: bool = False
    is_placed: bool = True
    """Whether transforms lead to `base_link`."""
    raw_image: str = ""
    raw_clouds: tuple[str, ...] = ()
    """Topics to show where no fusion node draws."""


def layout_for(setup: Setup) -> str:
    layout = yaml.safe_load(read_text(BASE_LAYOUT))
    manager = layout["Visualization Manager"]
    displays = {display["Name"]: display for display in manager["Displays"]}
    cloud = displays.pop(_RAW_CLOUD)
    if not setup.has_cameras:
        del displays[_PICTURE]
    if setup.raw_image:
        displays[_PICTURE]["Topic"]["Value"] = setup.raw_image
    if setup.raw_image or setup.raw_clouds:
        del displays[_GAUGE]
    for topic in setup.raw_clouds:
        displays[topic] = copy.deepcopy(cloud) | {"Name": topic, "Enabled": True}
        displays[topic]["Topic"]["Value"] = topic
    manager["Displays"] = list(displays.values())
    if setup.all_round:
        above = {"Focal Point": {"X": 3, "Y": 0, "Z": 0}, "Pitch": 0.85}
        manager["Views"]["Current"] |= above | {"Distance": 75 if setup.has_cameras else 48}
    heights = {_PICTURE: _HEIGHT - _GAUGE_HEIGHT - _TITLE, _GAUGE: _GAUGE_HEIGHT + _TITLE}
    docks = [(name, height) for name, height in heights.items() if name in displays]
    layout["Window Geometry"]["QMainWindow State"] = _window_state(setup, docks).hex()
    return yaml.safe_dump(layout, sort_keys=False)


def _window_state(setup: Setup, docks: Docks) -> bytes:
    """As QMainWindow::saveState writes it. Without it, RViz makes each image a thumbnail."""
    if setup.has_cameras:
        shown = _area(_LEFT, _COLUMN if setup.has_lidars else _WHOLE_WIDTH, docks)
    else:
        shown = _area(_BOTTOM, _WHOLE_WIDTH, docks)
    hidden = _area(_RIGHT, 340, [("Displays", _HEIGHT)], is_shown=False)
    middle_and_corners = struct.pack(">6i", 600, 600, 4, 4, 8, 8)
    toolbar = (
        struct.pack(">B3i", 0xFC, 1, 2, 1) + _text("Tools") + struct.pack(">B4i", 1, 0, -1, 0, 0)
    )
    return struct.pack(">iiBi", 0xFF, 0, 0xFD, 2) + shown + hidden + middle_and_corners + toolbar


def _text(name: str) -> bytes:
    letters = name.encode("utf-16-be")
    return struct.pack(">i", len(letters)) + letters


def _area(side: int, width: int, docks: Docks, is_shown: bool = True) -> bytes:
    vertical, top, total = 2, 0, sum(height for _, height in docks)
    state = struct.pack(">iiiBBi", side, width, total, 0xFC, vertical, len(docks))
    for name, height in docks:
        state += b"\xfb" + _text(name) + struct.pack(">B4i", is_shown, top, height, 40, 0xFFFFFF)
        top += height
    return state
