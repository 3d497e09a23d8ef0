"""The CPU stages, each beside its peer where one is installed (open3d, sahi)."""

import argparse
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree
from timing import show, side_by_side

from mufora.depth.estimator import DepthEstimator
from mufora.frames import Detections, Frame
from mufora.frames.arrays import columns
from mufora.fuse.fusion import fuse
from mufora.restore import dehaze
from mufora.restore.outliers import find_clutter
from mufora.sources.hall import open_hall
from mufora.weather.lidar import weather_scan
from mufora.weather.medium import Medium
from mufora.weather.stage import add_weather
from mufora.weather.weather import Weather


def _with_points(frame: Frame, count: int) -> Frame:
    first, second = (scan.cloud for scan in frame.scans.values())
    return frame.with_clouds({"lidar1": np.resize(second, count - len(first))})


def _open3d(frame: Frame) -> None:
    import open3d

    xyz = frame.points().T.astype(float)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz))
    _, floor = cloud.segment_plane(0.08, 3, 100)
    cloud.select_by_index(floor, invert=True).cluster_dbscan(0.3, 3)


def _dror(cloud: np.ndarray) -> np.ndarray:
    """The textbook filter, vectorised on SciPy's k-d tree."""
    xyz = columns(cloud).T
    reach = KDTree(xyz).query(xyz, 4, workers=-1)[0][:, 3]
    return reach > np.maximum(0.04, 3 * np.radians(0.5) * np.linalg.norm(xyz, axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archive", type=Path, help="a large tree, to time `mufora info` on")
    arguments = parser.parse_args()
    frame = next(s for s in open_hall().sequences if s.name == "dry_light_10m").frame(0)
    labels = frame.labels["left"]
    boxes = Detections.of(labels.xyxy, labels.score, labels.label)
    for count in (60_000, 240_000):
        dense = _with_points(frame, count)
        peer = {"Open3D": partial(_open3d, dense)} if find_spec("open3d") else {}
        show(
            f"fusion, {count} points",
            side_by_side({"mufora": partial(fuse, dense, "left", boxes), **peer}, 5),
        )
    estimate, weather = DepthEstimator(), Weather.steady(Medium(30))
    cloud = frame.scans["lidar1"].cloud
    rainy = weather_scan(
        replace(frame.scans["lidar1"], cloud=np.concatenate([cloud, cloud[:23_800]])),
        Medium(rain_mmh=60),
        np.random.default_rng(0),
    ).cloud
    show(
        "LiDAR filter, 60000 points",
        side_by_side(
            {"mufora": partial(find_clutter, rainy), "DROR on a k-d tree": partial(_dror, rainy)}, 9
        ),
    )
    foggy = add_weather(estimate(frame), weather)
    for size in ((640, 360), (1920, 1080)):
        images = cycle([cv2.resize(foggy.views["left"].image, size)])
        show(
            f"dark channel prior, {size}",
            side_by_side({"mufora": lambda i=images: dehaze.dark_channel(next(i))}, 15),
        )
    show(
        "physical dehazing, pair",
        side_by_side(
            {"mufora": partial(dehaze.physical_frame, foggy, estimate, weather.sensors.camera)}, 9
        ),
    )
    run, ours = (
        partial(subprocess.run, check=True, stdout=subprocess.DEVNULL),
        [sys.executable, "-m", "mufora"],
    )
    show("--help", side_by_side({"mufora": partial(run, [*ours, "--help"])}, 5))
    if tree := arguments.archive:
        show(
            "info",
            side_by_side(
                {
                    "mufora": partial(run, [*ours, "info", tree]),
                    "find": partial(run, ["find", tree]),
                },
                3,
            ),
        )


if __name__ == "__main__":
    main()
