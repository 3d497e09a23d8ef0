"""Message types that are installed on this machine."""

import re
from functools import cache
from importlib import import_module
from typing import Any

from rosbags.typesys import get_types_from_msg

from mufora.messages import cdr

_IDL_NAMES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}
_FIELD = re.compile(r"(?P<list>sequence<)?(?P<kind>[\w/]+)(<\d+>)?(, *\d+)?>?(?P<fixed>\[\d+\])?")


@cache
def installed(name: str) -> Any:
    """Return rclpy's class for a type such as `std_msgs/msg/Header`, or None."""
    *package, short = name.split("/")
    try:
        return getattr(import_module(".".join(package)), short)
    except (ImportError, AttributeError, ValueError):
        return None


def learn(name: str) -> None:
    """Make an installed type of the user's readable by `cdr.load`, and writable to a bag."""
    if name in cdr.store().types or not installed(name):
        return
    lines = []
    for field, declared in installed(name).get_fields_and_field_types().items():
        match = _FIELD.fullmatch(declared)
        assert match, declared
        if "/" in match["kind"]:
            learn(match["kind"].replace("/", "/msg/"))
        shape = "[]" if match["list"] else match["fixed"] or ""
        lines.append(f"{_IDL_NAMES.get(match['kind'], match['kind'])}{shape} {field}")
    cdr.store().register(get_types_from_msg("\n".join(lines), name))
