"""Pictures of objects as clear, last found and first lost, with a command that replays each."""

import math
import shlex
from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
import pandas as pd

from mufora.cores import threads
from mufora.evaluate.levels import CLEAR, COUNT
from mufora.evaluate.limits import read_limits
from mufora.evaluate.model_error import parts_behind
from mufora.evaluate.run import Run
from mufora.evaluate.sightings import VIEW
from mufora.evaluate.tables import BOX, EVIDENCE, XYZ
from mufora.files import atomic
from mufora.frames import Frame, Image
from mufora.frames.rig import VEHICLE
from mufora.options import NOT_FOR_NODES, Options, as_text
from mufora.pipeline.ahead import ahead
from mufora.pipeline.stages import Stages
from mufora.search.subject import is_stack, variant_at
from mufora.sources.sequence import Sequence, Source
from mufora.view.crops import cloud_crop, image_crop

MOST = 200
_LEAD_IN_S = 3.0
_NOT_FOR_A_MOMENT = {"source", "sequence", "frames", "cameras", "left_topic", "out", "viewer"}


def save_evidence(run: Run, source: Source, options: Options) -> list[dict[str, Any]]:
    """Return for each picture its row of `limits.csv`, and the command."""
    stages, sequences = Stages.of(options), {s.name: s for s in source.sequences}

    def save(own: pd.DataFrame) -> list[dict[str, Any]]:
        first = own.iloc[0]
        sequence, sensor = sequences[first.sequence], first.sensor
        index = _index(sequence, first.frame, first.stamp_ns)
        with_points = "lidar" in parts_behind(run, sensor)
        recorded = sequence.frame(index, [] if sensor == VEHICLE else [sensor])
        only_images = not with_points and "physical" not in options.remedies.dehaze
        frame_in = stages.varying(recorded, sequence, only_images)
        frame_at = cache(lambda step: frame_in(variant_at(step, options)))
        entries = []
        for number, row in own.iterrows():
            picture = _strip(row, frame_at, with_points)
            with atomic(run.folder / EVIDENCE / f"{number + 1}.jpg") as partial:
                jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
                partial.write_bytes(jpeg.tobytes())
            command = _command(sequence, index, min(row.found + 1, COUNT - 1), options)
            entries.append({"row": number + 1, "command": command})
        return entries

    views = (own for _, own in _shown(read_limits(run)).groupby(VIEW, sort=False))
    return [entry for entries in ahead(save, views, threads(), threads()) for entry in entries]


def _shown(limits: pd.DataFrame) -> pd.DataFrame:
    """Of each class, sensor, distance and bound in turn, those that are lost first."""
    ranked = limits.assign(step=np.ceil(limits.range_m / 10)).sort_values("found", kind="stable")
    turn = ranked.groupby(["label", "sensor", "step", "bound"], dropna=False).cumcount()
    return limits.loc[turn.sort_values(kind="stable").index[:MOST].sort_values()]


def _index(sequence: Sequence, frame: str, stamp_ns: int) -> int:
    if sequence.names:
        return sequence.names.index(frame)
    return int(
        np.abs(sequence.stamps_ns - (int(frame) if frame.isdecimal() else stamp_ns)).argmin()
    )


def _strip(row: Any, frame_at: Callable[[int], Frame], with_points: bool) -> Image:
    """Those of the three steps that there are."""
    steps = sorted({CLEAR, *(s for s in (row.found, row.found + 1) if CLEAR < s < COUNT)})
    box, place = row[BOX].to_numpy(float), row[XYZ].to_numpy(float)
    return np.hstack(
        [
            cloud_crop(frame_at(step), place, step <= row.found)
            if row.sensor == VEHICLE
            else image_crop(frame_at(step), row.sensor, box, step <= row.found, with_points)
            for step in steps
        ]
    )


def _command(sequence: Sequence, index: int, step: int, options: Options) -> str:
    """A stack gets the seconds before it too, to build up its state."""
    at_s = (sequence.stamps_ns[index] - sequence.stamps_ns[0]) / 1e9
    start_s = max(math.floor(at_s * 1000) / 1000 - _LEAD_IN_S * is_stack(options), 0)
    words = ["mufora", "replay", options.source.source, f"--sequence={sequence.name}"]
    if level := getattr(variant_at(step, options), options.limit.vary):
        words.append(f"--{options.limit.vary}={level:g}")
    words += [f"--start-offset={start_s:.3f}", f"--playback-duration={at_s - start_s + 0.002:.3f}"]
    if cameras := options.source.rig.cameras or options.source.rig.left_topic:
        words.append(f"--cameras={as_text(cameras)}")
    usual, given = Options().as_parameters(), options.as_parameters()
    skipped = _NOT_FOR_A_MOMENT.union(*(group.names() for group in NOT_FOR_NODES))
    for name, value in given.items():
        flag = name.replace("_", "-")
        if name not in skipped and value != usual[name]:
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                words.append(f"--{flag}={','.join(value) if isinstance(value, list) else value}")
    return shlex.join([*words, "--loop", "--viewer=rviz"])
