"""The topics, frames and formats that a stack expects."""

from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from mufora import values
from mufora.errors import InputError
from mufora.files import CONFIG, read_yaml
from mufora.frames.frame import LEFT, LIDARS, RIGHT
from mufora.schema import Schema

_KINDS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
TopicName = Annotated[str, pydantic.AfterValidator(values.topic)]


class CameraTopics(Schema):
    topic: TopicName
    info: Annotated[tuple[str, ...], pydantic.BeforeValidator(values.several(values.topic))]
    frame: str


class LidarTopics(Schema):
    topic: str
    """`{n}` stands for the LiDAR's number, here and in `frame`."""
    frame: str
    merge_in: Literal["", "first", "base_link"] = ""
    fields: tuple[str, ...] = ()

    @pydantic.model_validator(mode="after")
    def _sound(self) -> "LidarTopics":
        values.topic(self.topic.replace("{n}", "0"))
        if not self.merge_in and not ("{n}" in self.topic and "{n}" in self.frame):
            raise ValueError("put {n} into topic and frame, or set merge_in")
        if any(len(words := f.split()) != 2 or words[1] not in _KINDS for f in self.fields):
            raise ValueError(f"give each field a name and one of {', '.join(_KINDS)}")
        first = [field.split()[0] for field in self.fields[:3]]
        if (self.merge_in or self.fields) and first != ["x", "y", "z"]:
            raise ValueError("start the fields with x, y and z")
        return self

    @cached_property
    def layout(self) -> np.dtype[Any] | None:
        return np.dtype([tuple(field.split()) for field in self.fields]) if self.fields else None

    def names(self, lidar: str) -> tuple[str, str]:
        """Return a LiDAR's topic and frame."""
        number = str(LIDARS.index(lidar))
        return values.topic(self.topic.replace("{n}", number)), self.frame.replace("{n}", number)


class Profile(Schema):
    left: CameraTopics
    right: CameraTopics
    encoding: Literal["bgr8", "rgb8", "bgra8", "rgba8", "mono8"]
    lidar: LidarTopics
    map_frame: str = ""

    @property
    def cameras(self) -> dict[str, CameraTopics]:
        return {LEFT: self.left, RIGHT: self.right}


@cache
def load_profile(name: str = "dataset") -> Profile:
    built_in = {file.stem: file for file in sorted((CONFIG / "profiles").glob("*.yaml"))}
    path = built_in.get(name.lower(), Path(name))
    if not path.is_file():
        raise InputError(f"--profile {name}: unknown; give {', '.join(built_in)} or a YAML file")
    content = read_yaml(built_in["dataset"])
    for key, value in read_yaml(path).items():
        before = content.get(key.lower())
        nested = isinstance(before, dict) and isinstance(value, dict)
        content[key.lower()] = before | value if nested else value
    return Profile.read(content, path)
