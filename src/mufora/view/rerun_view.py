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

from mufora.cache import cache_folder
from mufora.errors import InputError
from mufora.files import require_new
from mufora.frames.arrays import columns
from mufora.view.overlay import class_bgr, draw_cameras
from mufora.view.scene import Scene, caption
from mufora.view.video import Show

PORT = 9876


@contextmanager
def show_in_rerun(classes: tuple[str, ...], file: Path, window: bool) -> Iterator[Show]:
    """Always saves to `file`."""
    require_new(file)
    try:
        import rerun as rr
    except ModuleNotFoundError as error:
        raise InputError(
            "--viewer rerun: Rerun is not installed; install mufora's `rerun` extra"
        ) from error
    stream = rr.RecordingStream("mufora")
    viewer = _Viewer(rr, stream, classes, file, window)
    try:
        yield viewer.show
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


class _Viewer:
    def __init__(
        self, rr: Any, stream: Any, classes: tuple[str, ...], file: Path, window: bool
    ) -> None:
        self._rr, self._stream = rr, stream
        self._classes, self._file, self._window = classes, file, window
        self._count = 0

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

    def show(self, scene: Scene) -> None:
        if not self._count:
            self._open()
        rr, log, frame = self._rr, self._stream.log, scene.frame
        self._stream.set_time("frame", sequence=self._count)
        self._count += 1
        partner = frame.partner(scene.cameras[0]) if scene.cameras else None
        images = {"overlay": draw_cameras(scene), "right": partner[0].image if partner else None}
        for name, image in images.items():
            if image is not None:
                jpeg = cv2.imencode(".jpg", np.ascontiguousarray(image))[1].tobytes()
                log(name, rr.EncodedImage(contents=jpeg, media_type="image/jpeg"))
        for name in self._classes:
            log(["confidence", name], rr.Scalars(scene.best_score(name)))
        for name in ("visibility_smoothed_m", "rain_rate_mmh"):
            value = getattr(frame.conditions, name)
            log(["weather", name], rr.Scalars(np.nan if value is None else value))
        log(
            "scene/visibility", rr.LineStrips3D([scene.visibility_ring().T], colors=(235, 235, 235))
        )
        cloud = scene.coloured_cloud()
        rgb = cloud["rgb"].copy().view(np.uint8).reshape(-1, 4)[:, 2::-1]
        log("scene/cloud", rr.Points3D(columns(cloud).T, colors=rgb, radii=-1.2))
        self._show_boxes(scene)

    def _show_boxes(self, scene: Scene) -> None:
        edges, edge_colours, tops, colours, texts = [], [], [], [], []
        for box, found in scene.boxes():
            text = caption(found, 0)
            lines, colour = list(box.edges().transpose(1, 2, 0)), class_bgr(box.label)[::-1]
            edges += lines
            edge_colours += [colour] * len(lines)
            tops.append(box.pose[:3, 3] + (0, 0, box.height_m / 2 + 0.9))
            colours.append(colour)
            texts.append(text)
        rr, log = self._rr, self._stream.log
        log("scene/boxes", rr.LineStrips3D(edges, colors=np.array(edge_colours, "u1"), radii=-1.2))
        log(
            "scene/names",
            rr.Points3D(tops, colors=colours, labels=texts, radii=0, show_labels=True),
        )
