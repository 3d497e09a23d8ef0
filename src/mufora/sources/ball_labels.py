"""Where the ball is: from the MuFoRa authors' label files, or from the hall's own labels."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from mufora.errors import InputError
from mufora.files import read_json
from mufora.frames import Array, Conditions, Frame
from mufora.frames.arrays import transform
from mufora.frames.classes import BALL
from mufora.frames.mufora_rig import BALL_RADIUS_M
from mufora.frames.rig import LEFT, RIGHT
from mufora.sources.archive import find_beside, parse_name
from mufora.sources.sequence import Source

_SENSORS = {"cam_l": LEFT, "cam_r": RIGHT, "qb2_0": "lidar0", "qb2_1": "lidar1"}
_NAME = re.compile(rf"(\d{{4}}-\d\d-\d\d)_(\d\d)-(\d\d)-(\d\d).*?({'|'.join(_SENSORS)})?(\.\w+)?")

Ball = dict[str, Array]
"""By sensor: an xyxy box for a camera, the centre in its own axes for a LiDAR."""


class BallLabels:
    def __init__(self, source: Source, given: str = "") -> None:
        self._exact = source.kind == "hall"
        self._places: dict[tuple[str, Conditions | None], list[tuple[int, str, Array]]] = (
            defaultdict(list)
        )
        folder = Path(given) if given else None
        if source.kind == "mufora":
            folder = folder or find_beside(Path(source.name), "annotations", "[23]d/**/*.json")
        self.files = sorted(folder.glob("[23]d/**/*.json")) if folder else []
        for file in self.files:
            self._read(file)
        if given and not self._places:
            raise InputError(
                f"{folder}: no ball labels in 2d/ or 3d/; give the authors' data/annotations"
            )

    def __bool__(self) -> bool:
        return self._exact or bool(self._places)

    def _read(self, file: Path) -> None:
        content = read_json(file)
        try:
            if "objects" in content:
                for ball in content["objects"][:1]:
                    self._add(
                        file.name, np.array([ball["centroid"][axis] for axis in "xyz"], float)
                    )
            elif "images" in content:
                names = {image["id"]: image["extra"]["name"] for image in content["images"]}
                for note in content["annotations"]:
                    x, y, width, height = map(float, note["bbox"])
                    self._add(names[note["image_id"]], np.array([x, y, x + width, y + height]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{file}: not one of the authors' ball labels ({error!r}); copy it again"
            ) from error

    def _add(self, name: str, place: Array) -> None:
        if (match := _NAME.fullmatch(name)) and match[5]:
            self._places[match[1], parse_name(name)].append(
                (_second_of_hour(match), _SENSORS[match[5]], place)
            )

    def of(self, frame: Frame) -> Ball:
        if self._exact:
            return _from_labels(frame)
        if not (match := _NAME.fullmatch(frame.sequence)):
            return {}
        # Hours differ between the files, so only minutes and seconds tell repeated set-ups apart.
        options = self._places.get((match[1], parse_name(frame.sequence)), [])
        ranked = sorted(options, key=lambda option: -abs(option[0] - _second_of_hour(match)))
        return {sensor: place for _, sensor, place in ranked}


def _second_of_hour(match: re.Match[str]) -> int:
    return int(match[3]) * 60 + int(match[4])


def _from_labels(frame: Frame) -> Ball:
    labels, view = frame.labels.get(LEFT), frame.views.get(LEFT)
    if labels is None or BALL not in labels.label or not view or view.base_from_camera is None:
        return {}
    ball = labels[labels.label == BALL]
    centre = transform(
        view.base_from_camera, ball.nearest_xyz.T * (1 + BALL_RADIUS_M / ball.range_m)
    )
    return {LEFT: ball.xyxy[0] - 0.5} | {
        name: transform(np.linalg.inv(scan.base_from_cloud), centre).ravel()
        for name, scan in frame.scans.items()
        if scan.base_from_cloud is not None
    }
