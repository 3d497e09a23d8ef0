"""Short names for cameras, from their topics."""

import re

from mufora.frames.rig import VEHICLE

_FORM = re.compile(
    r"images?|img|raw|rect|rectified|colou?r|rgb|bgr|mono|gr[ae]y|compressed|"
    r"(un)?distorted|undistort|unrectified|ffmpeg|foxglove|h26[45]|hevc|video"
)
_RESERVED = re.compile(rf"{VEHICLE}|lidar\d+|none")


def device_of(topic: str) -> tuple[str, ...]:
    """Return the words of a topic that name the camera, without those for the image's form."""
    parts = topic.strip("/").split("/")
    # Within a namespace these words name a device, as in /camera/color beside /camera/mono.
    ending = next((i for i, part in enumerate(parts) if re.search("ima?ge?", part)), len(parts) - 1)
    words: list[str] = []
    for position, part in enumerate(parts):
        if position < ending and part not in ("raw", "rect"):
            words += part.split("_")
        else:
            words += [word for word in part.split("_") if not _FORM.fullmatch(word.lower())]
    return tuple(filter(None, words))


def same_but_for_form(one: str, other: str) -> bool:
    """Whether two topics differ only in words such as raw, rect, color and compressed."""
    first, second = ([w for w in device_of(t) if not _FORM.fullmatch(w)] for t in (one, other))
    return first == second


def distinct_names(topics: list[str]) -> list[str]:
    """Name each camera by the part of its topic that tells it from the others."""
    words = [list(device_of(topic)) for topic in topics]
    if len(topics) == 1:
        return [_usable(_last_namespace(topics[0]))]
    for end in (0, -1):
        while all(len(own) > 1 for own in words) and len({own[end] for own in words}) == 1:
            for own in words:
                own.pop(end)
    names = [_usable("_".join(own)) for own in words]
    if len(set(names)) < len(names):
        return [_usable(topic.strip("/").replace("/", "_")) for topic in topics]
    return names


def _last_namespace(topic: str) -> str:
    parts = (
        [w for w in part.split("_") if not _FORM.fullmatch(w.lower())] for part in topic.split("/")
    )
    return next(("_".join(words) for words in reversed(list(parts)) if any(words)), "")


def _usable(name: str) -> str:
    if not name or name[0].isdecimal() or _RESERVED.fullmatch(name):
        return f"camera_{name}".rstrip("_")
    return name
