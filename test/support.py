"""Made-up sources, and ways to run and read mufora."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer
from vehicle import find_things

from mufora.batch.runner import score_into_folder
from mufora.depth.estimator import DepthEstimator
from mufora.evaluate.run import read_run
from mufora.frames import Conditions, Detections
from mufora.frames.arrays import make_cloud
from mufora.messages import cdr
from mufora.options import Options
from mufora.playback.convert import to_bag
from mufora.report.analysis import Analysis
from mufora.sources.hall.recordings import RIG
from mufora.sources.labels import by_frame
from mufora.sources.opening import open_source
from mufora.sources.sequence import Sequence, Source
from mufora.sources.stream import Stream
from mufora.weather.sensor_model import load_sensor_model
from mufora.weather.stage import add_weather
from mufora.weather.weather import Weather

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
STACK = ROOT / "test/ros/stack.py"
HALL_MODEL = f"{ROOT}/test/hall_model.py:detect"
LEFT_TOPIC = "/zed/zed_node/left/image_rect_color"
FOUND = {"class": "person", "within_m": 10, "min_detection_rate": "75%"}
START_NS, PERIOD_NS = 1_700_000_000_123_456_789, 100_000_000


def source(path="hall", **options) -> Source:
    return open_source(Options.load(source=path, **options).source)


def hall_frame(name, index=0):
    return source(sequence=name).sequences[0].frame(index)


def left(frame):
    return frame.views["left"].image


def with_left(frame, **changes):
    return replace(frame, views={**frame.views, "left": replace(frame.views["left"], **changes)})


def weathered(frame, medium, **options):
    return add_weather(DepthEstimator()(frame), Weather.steady(medium, **options))


def sensors(**changes):
    """The default sensor model, with these numbers of its camera or LiDAR."""
    model = load_sensor_model()
    parts = {
        name: part.model_copy(update={k: v for k, v in changes.items() if hasattr(part, k)})
        for name, part in (("camera", model.camera), ("lidar", model.lidar))
    }
    return model.model_copy(update=parts)


def without_depth(frame):
    views = {name: replace(view, depth_m=None) for name, view in frame.views.items()}
    return replace(frame, views=views)


def square_box(index):
    x = 40 + 3 * (index % 150)
    return [x, 60, x + 60, 180]


def squares(frames=6, weathers=("dry", "fog"), period_ns=PERIOD_NS) -> Source:
    """A white "person" that drifts across a black image. Pixel 0, 0 holds the frame's number."""

    def image(index):
        pixels, (x1, y1, x2, y2) = np.zeros((360, 640, 3), np.uint8), square_box(index)
        pixels[y1:y2, x1:x2], pixels[0, 0, 0] = 255, index % 200
        return pixels

    cloud = make_cloud(
        np.random.default_rng(0).random((3, 500)) + 1, intensity=np.arange(500, dtype="u4") * 10
    )
    labels = by_frame(
        "left", lambda i: Detections.of([square_box(i)], [1], ["person"], [(0, 0, 10)], ["square"])
    )
    sequences = []
    for number, weather in enumerate(weathers):
        stamps_ns = START_NS + number * 86_400 * 10**9 + period_ns * np.arange(frames)
        visibility_m = 60.0 if weather == "fog" else None
        known = Conditions(weather, "light", True, visibility_m, visibility_m, 0.0, None, 10.0)
        images = {"left": Stream(stamps_ns, image)}
        clouds = {"lidar0": Stream(stamps_ns + 31_000_007, lambda index: cloud)}
        sequences.append(
            Sequence(weather, stamps_ns, images, clouds, ("left",), lambda ns: RIG, known, labels)
        )
    return Source("squares", "made", sequences)


def find_square(image):
    rows, columns = np.nonzero(image[1:, :, 0] > 200)
    if not len(rows):
        return [], [], []
    return [[columns.min(), rows.min() + 1, columns.max() + 1, rows.max() + 2]], [0.9], ["person"]


def write_bag(made: Source, path: Path, storage="mcap", **options) -> Path:
    to_bag(made, Options.load(**options), path, storage)
    return path


def with_topic(bag: Path, path: Path, topic: str, messages) -> Path:
    """Copy a bag, and add messages with a header, each as `mufora.messages.cdr` builds them."""
    with AnyReader([bag]) as reader, Writer(path, version=8) as writer:
        rows = [(ns, own.topic, own.msgtype, raw) for own, ns, raw in reader.messages()]
        rows += [(cdr.stamp_of(m.header), topic, m.__msgtype__, cdr.dump(m)) for m in messages]
        kinds = {name: kind for _, name, kind, _ in rows}
        ends = {
            n: writer.add_connection(n, kind, typestore=cdr.store()) for n, kind in kinds.items()
        }
        for ns, name, _, raw in sorted(rows, key=lambda row: row[0]):
            writer.write(ends[name], ns, raw)
    return path


def scenario(source, habit="prompt", requirement=FOUND, **options) -> str:
    """Write one for `ros/stack.py`, which runs once for each habit between the `&`."""
    command = " & ".join(f"{sys.executable} {STACK} {one}" for one in habit.split("&"))
    content = {"source": str(source), "stack": command, "results": "/results"}
    Path("scenario.yaml").write_text(
        yaml.safe_dump(content | {"requirements": [requirement]} | options)
    )
    return "scenario.yaml"


def score(path, out, detector=find_things, **options):
    """Benchmark without the report, and return the analysis."""
    own = {"m": detector} if detector else {}
    chosen = Options.load(**{"source": path, "model": "none", "out": out} | options)
    return Analysis(read_run(score_into_folder(chosen, own)[0]))


def table(folder, name="frames"):
    return pd.read_csv(
        Path(folder) / f"{name}.csv",
        dtype={"frame": str},
        engine="c",
        converters={"visibility_m": lambda text: float(text or "nan")},
    )


def info(folder):
    return json.loads((Path(folder) / "run.json").read_text())


def assert_same_rows(a, b):
    for name in ("frames", "detections", "labels", "summary"):
        one, other = (table(f, name).drop(columns="latency_ms", errors="ignore") for f in (a, b))
        assert len(one) or name == "labels"
        pd.testing.assert_frame_equal(one, other, atol=2e-3, check_exact=False)


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def rows_written(folder, count):
    path = Path(folder) / "frames.csv"
    eventually(lambda: path.exists() and path.read_bytes().count(b"\n") > count)


class Mufora:
    def __init__(self):
        self.started = []

    def spawn(self, *words, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        self.started.append(
            subprocess.Popen([sys.executable, *map(str, words)], text=True, **options)
        )
        return self.started[-1]

    def start(self, *words, **options):
        return self.spawn("-m", "mufora", *words, **options)

    def node(self, name, **parameters):
        words = [word for key, value in parameters.items() for word in ("-p", f"{key}:={value}")]
        return self.spawn("-m", f"mufora.ros.nodes.{name}", "--ros-args", *words)

    def finish(self, process, code=0):
        out, errors = process.communicate(timeout=240)
        assert process.returncode == code, errors
        return out + errors

    def __call__(self, *words, code=0, **options):
        return self.finish(self.start(*words, **options), code)

    def refuses(self, *words):
        """Return the one line with which it exits 2."""
        lines = [
            line
            for line in self(*words, code=2).splitlines()
            if not line.startswith(("warning", "waiting"))
        ]
        assert len(lines) == 1, lines
        return lines[0]
