"""The topics, frames and formats that a stack expects."""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from mufora import values
from mufora.errors import InputError
from mufora.files import CONFIG, read_yaml
from mufora.schema import Schema

_KINDS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
TopicName = Annotated[str, pydantic.AfterValidator(values.topic)]


class CameraTopics(Schema):
    topic: TopicName
    info: Annotated[tuple[str, ...], pydantic.BeforeValidator(values.several(values.topic))]
    frame: str


class OtherCameras(Schema):
    """`{name}` and `{n}` stand for a camera's name and number."""

    topic: str
    info: Annotated[tuple[str, ...], pydantic.BeforeValidator(values.several(values.text))]
    frame: str

    @pydantic.model_validator(mode="after")
    def _sound(self) -> "OtherCameras":
        self.filled("front", 0)
        if not all(
            "{n}" in text or "{name}" in text for text in (self.topic, *self.info, self.frame)
        ):
            raise ValueError("put {name} or {n} into topic, info and frame")
        return self

    def filled(self, name: str, number: int) -> CameraTopics:
        def fill(text: str) -> str:
            return text.replace("{name}", re.sub(r"\W", "_", name, flags=re.ASCII)).replace(
                "{n}", str(number)
            )

        return CameraTopics(
            topic=fill(self.topic), info=tuple(map(fill, self.info)), frame=fill(self.frame)
        )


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
        number = lidar.removeprefix("lidar")
        return values.topic(self.topic.replace("{n}", number)), self.frame.replace("{n}", number)


class Profile(Schema):
    left: CameraTopics
    right: CameraTopics
    others: OtherCameras
    encoding: Literal["bgr8", "rgb8", "bgra8", "rgba8", "mono8"]
    lidar: LidarTopics
    map_frame: str = ""
    odometry: TopicName


def load_profile(name: str = "auto") -> Profile:
    return _load("dataset" if name.lower() in ("auto", "dataset") else name)


@cache
def _load(name: str) -> Profile:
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
