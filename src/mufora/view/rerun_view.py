"""The same scene in Rerun, with a timeline and plots. Its server stays on loopback."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mufora.errors import InputError
from mufora.files import cache_folder, require_new
from mufora.frames import Frame
from mufora.frames.arrays import columns, transform
from mufora.frames.solids import BOX_EDGES
from mufora.fuse.fusion import Fused, coloured_cloud
from mufora.view.overlay import caption, class_bgr, draw_overlay
from mufora.view.ring import visibility_ring
from mufora.view.video import Show

PORT = 9876


@contextmanager
def show_in_rerun(
    threshold: float, classes: tuple[str, ...], file: Path, window: bool
) -> Iterator[Show]:
    """Always saves to `file`."""
    require_new(file)
    try:
        import rerun as rr
    except ModuleNotFoundError as error:
        raise InputError(
            "--viewer rerun: Rerun is not installed; install mufora's `rerun` extra"
        ) from error
    stream = rr.RecordingStream("mufora")
    scene = _Scene(rr, stream, threshold, classes, file, window)
    try:
        yield scene.show
    finally:
        stream.disconnect()


def _open_window() -> None:
    """In its own session, so that it stays open when the run ends."""
    # Usage reports are a stored setting, so it gets settings of its own with them off.
    private = os.environ | {"XDG_CONFIG_HOME": str(cache_folder("rerun"))}
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    rerun = [sys.executable, "-m", "rerun"]
    subprocess.run([*rerun, "analytics", "disable"], env=private, check=True, **quiet)
    options = f"--bind=127.0.0.1 --port={PORT} --hide-welcome-screen".split()
    subprocess.Popen([*rerun, *options], env=private, start_new_session=True, **quiet)


class _Scene:
    def __init__(
        self,
        rr: Any,
        stream: Any,
        threshold: float,
        classes: tuple[str, ...],
        file: Path,
        window: bool,
    ) -> None:
        self._rr, self._stream, self._threshold, self._classes, self._file = (
            rr,
            stream,
            threshold,
            classes,
            file,
        )
        self._window, self._count = window, 0

    def _open(self) -> None:
        import rerun.blueprint as layout

        self._file.parent.mkdir(parents=True, exist_ok=True)
        sinks = [self._rr.FileSink(self._file)]
        if self._window:
            _open_window()
            sinks.append(self._rr.GrpcSink(f"rerun+http://127.0.0.1:{PORT}/proxy"))
        eye = layout.EyeControls3D(position=(-7, -5, 7), look_target=(12, 0, 0), eye_up=(0, 0, 1))
        views = layout.Vertical(
            layout.Horizontal(
                layout.Vertical(
                    layout.Spatial2DView(origin="overlay"), layout.Spatial2DView(origin="right")
                ),
                layout.Spatial3DView(origin="scene", eye_controls=eye, background=(20, 22, 25)),
                column_shares=[2, 3],
            ),
            layout.Horizontal(
                layout.TimeSeriesView(origin="confidence"), layout.TimeSeriesView(origin="weather")
            ),
            row_shares=[3, 1],
        )
        self._stream.set_sinks(
            *sinks, default_blueprint=layout.Blueprint(views, collapse_panels=True)
        )
        self._stream.log("scene", self._rr.ViewCoordinates.FLU, static=True)
        for name in self._classes:
            self._stream.log(
                ["confidence", name],
                self._rr.SeriesLines(colors=class_bgr(name)[::-1], names=name, widths=2),
                static=True,
            )

    def show(self, frame: Frame, fused: Fused) -> None:
        if not self._count:
            self._open()
        rr, log, found = self._rr, self._stream.log, fused.detections
        self._stream.set_time("frame", sequence=self._count)
        self._count += 1
        overlay = None if frame.left is None else draw_overlay(frame, found, self._threshold)
        for name, image in (("overlay", overlay), ("right", frame.right)):
            if image is not None:
                log(
                    name,
                    rr.EncodedImage(
                        contents=cv2.imencode(".jpg", image)[1].tobytes(), media_type="image/jpeg"
                    ),
                )
        for name in self._classes:
            log(["confidence", name], rr.Scalars(found.score[found.label == name].max(initial=0)))
        for name in ("visibility_smoothed_m", "rain_rate_mmh"):
            value = getattr(frame.conditions, name)
            log(["weather", name], rr.Scalars(np.nan if value is None else value))
        log(
            "scene/visibility",
            rr.LineStrips3D([visibility_ring(frame.conditions).T], colors=(235, 235, 235)),
        )
        if frame.calibration is None:
            log("scene", rr.Clear(recursive=True))
            return
        cloud = coloured_cloud(frame)
        rgb = cloud["rgb"].copy().view(np.uint8).reshape(-1, 4)[:, 2::-1]
        log("scene/cloud", rr.Points3D(columns(cloud).T, colors=rgb, radii=-1.2))
        corners = [
            transform(frame.calibration.base_from_camera, box.corners()).T for box in fused.boxes
        ]
        colours = [class_bgr(found.label[box.detection])[::-1] for box in fused.boxes]
        edges = [points[list(edge)] for points in corners for edge in BOX_EDGES]
        log(
            "scene/boxes",
            rr.LineStrips3D(
                edges, colors=np.repeat(colours, len(BOX_EDGES), axis=0).astype("u1"), radii=-1.2
            ),
        )
        texts = [caption(found, box.detection) for box in fused.boxes]
        tops = [
            points.mean(axis=0) + np.array([0, 0, np.ptp(points[:, 2]) / 2 + 0.9])
            for points in corners
        ]
        log(
            "scene/names",
            rr.Points3D(tops, colors=colours, labels=texts, radii=0, show_labels=True),
        )
