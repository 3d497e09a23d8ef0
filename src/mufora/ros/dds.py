"""Keeps DDS on this host, and makes room for images."""

import fcntl
import re
import shutil
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mufora.cache import UNLOCKED_S, cache_folder
from mufora.errors import SetupError
from mufora.files import CONFIG, atomic

NETWORK_VARIABLE = "MUFORA_NETWORK"
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_SHARED = Path("/dev/shm")
_SEGMENT_BYTES, _LEAST_NODES = 2**26, 8
_WAYS_OUT = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS2_EASY_MODE")


def dds_environment(given: Mapping[str, str], network: bool = False) -> dict[str, str]:
    """Return the variables to set.

    Only our own option opens the network: ROS's `setup.bash` sets the usual variables to do so.
    """
    distro = given.get("ROS_DISTRO", "")
    if network or given.get(NETWORK_VARIABLE) == "1":
        has_profile = any(given.get(name) for name in _PROFILE_VARIABLES)
        profile = {} if has_profile else _fast_dds("fastdds_network.xml", given)
        return {NETWORK_VARIABLE: "1", **profile}
    cyclone = (CONFIG / "cyclonedds.xml").resolve()
    if distro == "humble":  # It selects loopback itself, and refuses to do so twice.
        cyclone = _edited(cyclone, r"\s*<Interfaces>.*</Interfaces>", "")
        discovery = {"ROS_LOCALHOST_ONLY": "1"}
    else:
        discovery = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    return {
        **{name: "" for name in _WAYS_OUT if given.get(name)},
        **discovery,
        **_fast_dds("fastdds.xml", given),
        "CYCLONEDDS_URI": cyclone.as_uri(),
    }


def segment_bytes() -> int:
    """Return how much shared memory each node gets. Docker gives all together 64 MB by default."""
    return min(_SEGMENT_BYTES, shutil.disk_usage(_SHARED).total // _LEAST_NODES)


def require_shared_memory(message_bytes: int = 0) -> None:
    """A node without it falls back on UDP, where best-effort subscribers lose most images."""
    usage = shutil.disk_usage(_SHARED)
    is_full = not message_bytes and usage.free < segment_bytes()
    if is_full or _SEGMENT_BYTES > segment_bytes() < message_bytes:
        lack = "for all nodes" if is_full else f"for messages of {message_bytes / 2**20:.0f} MB"
        raise SetupError(
            f"{_SHARED}: its {usage.total / 2**20:.0f} MB leave no room {lack}, so messages would "
            "be lost; make it larger, as with Docker's --shm-size=2g"
        )


def free_shared_memory(folder: Path = _SHARED) -> None:
    """Remove Fast DDS's segments of killed processes. A live owner holds the `_el` lock."""
    for lock in folder.glob("fast*_el"):
        with suppress(OSError), lock.open() as file:
            # A port is shared between processes.
            if "port" not in lock.name and time.time() - lock.stat().st_mtime > UNLOCKED_S:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock.with_name(lock.name.removesuffix("_el")).unlink(missing_ok=True)
                lock.unlink()


def _fast_dds(name: str, given: Mapping[str, str]) -> dict[str, str]:
    profile, (old, new) = (CONFIG / name).resolve(), _PROFILE_VARIABLES
    if (size := segment_bytes()) < _SEGMENT_BYTES:
        profile = _edited(profile, r"(<segment_size>|<maxMessageSize>)\d+", rf"\g<1>{size}")
    if given.get("ROS_DISTRO", "") < "kilted":
        return {old: str(profile)}
    # Fast DDS 3 has renamed this, and rejects a whole profile for one unknown name.
    profile = _edited(profile, "heartbeatPeriod", "heartbeat_period")
    return dict.fromkeys([new, old] if old in given else [new], str(profile))


def _edited(file: Path, pattern: str, replacement: str) -> Path:
    content = re.sub(pattern, replacement, file.read_text("utf-8")).encode()
    path = cache_folder("dds").absolute() / f"{zlib.crc32(content):08x}-{file.name}"
    if not path.exists():
        with atomic(path) as partial:
            partial.write_bytes(content)
    return path
