"""Weather on a vehicle's images: as a call, through `mufora convert`, and ahead of a model."""

import argparse
import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
from drive import write_drive
from stock import numpy_weather
from timing import mufora, show, side_by_side

from mufora.depth.estimator import DepthEstimator
from mufora.frames import Frame
from mufora.heap import keep_freed_memory
from mufora.options import SourceOptions
from mufora.sources.opening import open_source
from mufora.weather.camera import in_images
from mufora.weather.medium import Medium
from mufora.weather.weather import Weather

MEDIA = {
    "fog": Medium(50),
    "patchy fog": Medium(50, patchiness=0.3),
    "rain of 20 mm/h": Medium(rain_mmh=20),
    "rain of 100 mm/h": Medium(rain_mmh=100),
    "snow of 5 mm/h": Medium(snow_mmh=5),
}
_SHORT, _LONG = 3, 23


def _calls(frame: Frame) -> None:
    singles = [replace(frame, views={name: view}) for name, view in frame.views.items()]
    estimate, bare = DepthEstimator(), cycle(singles)
    show("depth", side_by_side({"mufora": lambda: estimate(next(bare))}, 36))
    deep = cycle([estimate(single) for single in singles])
    for name, medium in MEDIA.items():

        def ours(medium: Medium = medium) -> None:
            in_images(
                replace(next(deep)), Weather.steady(medium)
            )  # A new frame, known to no cache.

        def theirs() -> None:
            with numpy_weather():
                ours()

        show(name, side_by_side({"mufora": ours, "NumPy": theirs}, 18, warm_up=2))


def _further_ms(bags: list[Path], command: str, *options: str) -> float:
    """Return what each further frame adds to a command."""
    seconds = []
    for bag in bags:
        with tempfile.TemporaryDirectory() as out:
            target = f"{out}/bag" if command == "convert" else f"--out={out}/run"
            seconds.append(mufora(command, bag, target, *options).seconds)
    return 1000 * (seconds[1] - seconds[0]) / (_LONG - _SHORT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path, help="a few moments of JPEG cameras, a LiDAR and /tf")
    parser.add_argument("--model", help="also time `mufora benchmark --fog` with it")
    arguments = parser.parse_args()
    keep_freed_memory()
    frame = open_source(SourceOptions.load(source=str(arguments.bag))).sequences[0].frame(0)
    _calls(frame)
    files = cycle([view.message.data for view in frame.views.values()])
    codec = {"JPEG": lambda: cv2.imencode(".jpg", cv2.imdecode(next(files), cv2.IMREAD_COLOR))}
    with tempfile.TemporaryDirectory() as folder:
        bags = [write_drive(arguments.bag, Path(folder, f"{n}"), n) for n in (_SHORT, _LONG)]
        for _ in range(3):
            ours_ms = _further_ms(bags, "convert", "--fog=50") / len(frame.views)
            codec_ms = side_by_side(codec, 18)["JPEG"]
            print(f"convert, each further image: {ours_ms:.1f} ms,", end=" ")
            print(f"{ours_ms / codec_ms:.1f}x its JPEG's decode and encode of {codec_ms:.1f} ms")
        if arguments.model:
            each_ms = _further_ms(bags, "benchmark", "--fog=50", f"--model={arguments.model}")
            print(f"benchmark, each further frame in clear air and in fog: {each_ms:.0f} ms")


if __name__ == "__main__":
    main()
