"""As much of H.264's and H.265's byte streams as it takes to find keyframes and losses."""

from collections.abc import Iterator
from dataclasses import dataclass

from mufora.messages.video import H264

START_CODE = b"\0\0\1"
_PLAIN_PROFILES = (66, 77, 88)
_LONGEST_HEADER = 1024


@dataclass(frozen=True)
class Unit:
    """Its kinds are from table 7-1 of each standard."""

    codec: str
    content: bytes

    @property
    def kind(self) -> int:
        return self.content[0] & 31 if self.codec == H264 else self.content[0] >> 1 & 63

    @property
    def is_slice(self) -> bool:
        return self.kind in (range(1, 6) if self.codec == H264 else range(22))

    @property
    def begins_picture(self) -> bool:
        return self.is_slice and self.content[1 if self.codec == H264 else 2] >= 128

    @property
    def is_keyframe(self) -> bool:
        return self.kind in ((5,) if self.codec == H264 else range(16, 22))

    @property
    def is_parameter_set(self) -> bool:
        return self.kind in ((7, 8) if self.codec == H264 else (32, 33, 34))

    @property
    def leads(self) -> bool:
        """Whether it follows a keyframe, but is shown before it and needs the one before."""
        return self.codec != H264 and self.kind in (8, 9)


def units_of(data: bytes, codec: str) -> list[Unit]:
    return [Unit(codec, part) for part in data.split(START_CODE)[1:] if len(part) > 2]


class FrameNumbers:
    """H.264 counts its reference pictures. FFmpeg paints over a gap without a word."""

    def __init__(self) -> None:
        self._width = self._last = 0

    def shows_loss(self, unit: Unit) -> bool:
        """Takes every unit, in order."""
        if unit.codec != H264 or not (unit.kind == 7 or unit.begins_picture):
            return False
        bits = _Bits(unit.content[1:_LONGEST_HEADER])
        if unit.kind == 7:
            self._width = _number_width(bits)
            return False
        for _ in range(3):  # The first macroblock, the slice's type, and its parameter set.
            bits.golomb()
        number = bits.take(self._width)
        is_lost = not unit.is_keyframe and (number - self._last) % 2**self._width > 1
        if unit.content[0] >> 5:  # Others refer to it.
            self._last = number
        return is_lost


def _number_width(bits: "_Bits") -> int:
    """Read a sequence parameter set (7.3.2.1.1) up to log2_max_frame_num_minus4."""
    profile = bits.take(24) >> 16
    bits.golomb()
    if profile not in _PLAIN_PROFILES:
        is_444 = bits.golomb() == 3
        bits.take(is_444)
        bits.golomb()
        bits.golomb()
        has_matrices = bits.take(2) & 1
        for matrix in range(12 if is_444 else 8) if has_matrices else ():
            scale = 8
            for _ in range(16 if matrix < 6 else 64) if bits.take(1) else ():
                code = bits.golomb() if scale else 0
                scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
    return min(bits.golomb() + 4, 16)


class _Bits:
    """Past its end, it gives ones."""

    def __init__(self, content: bytes) -> None:
        plain = content.replace(b"\0\0\3", b"\0\0")
        self._bits: Iterator[int] = (byte >> n & 1 for byte in plain for n in range(7, -1, -1))

    def take(self, count: int) -> int:
        return sum(next(self._bits, 1) << n for n in reversed(range(count)))

    def golomb(self) -> int:
        zeros = 0
        while not self.take(1):
            zeros += 1
        return (1 << zeros) - 1 + self.take(zeros)
