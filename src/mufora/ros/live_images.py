"""Reads live image topics. The first image of each settles how many of 16 bits it uses."""

from typing import Any

from mufora.errors import InputError, SetupError
from mufora.frames import Image
from mufora.frames.bit_depth import bits_of
from mufora.messages.images import is_wide, read_image, stored_pixels
from mufora.options import RigOptions
from mufora.progress import warn
from mufora.ros.node import Node


class LiveImages:
    def __init__(self, node: Node) -> None:
        self._given = node.options(RigOptions, "image_bits").image_bits
        self.bits: dict[str, int] = {}

    def read(self, topic: str, message: Any) -> Image:
        if topic not in self.bits:
            self.bits[topic] = (self._given or _bits(topic, message)) if is_wide(message) else 16
        return read_image(message, self.bits[topic])


def _bits(topic: str, message: Any) -> int:
    pixels, problems = stored_pixels(message), list[str]()
    try:
        bits = bits_of(1, lambda _: pixels, topic, problems)
    except InputError as error:
        raise SetupError(str(error).replace("--image-bits", "the parameter image_bits")) from None
    warn(problems)
    return bits
