"""`mufora limit` beside a script that tries every level with stock Ultralytics and NumPy."""

import argparse
import json
import tempfile
from pathlib import Path

from stock import numpy_weather, stock_yolo
from timing import mufora, python

from mufora.depth.estimator import DepthEstimator
from mufora.evaluate.levels import CLEAR, SCALES, bracket
from mufora.evaluate.matching import match
from mufora.options import ScoringOptions, SourceOptions
from mufora.sources.opening import open_source
from mufora.weather.camera import in_images
from mufora.weather.medium import Medium
from mufora.weather.weather import Weather


def sweep(source: str, model: str) -> dict[str, int]:
    """Return each object's last step. The depth and the fog's formula are ours, so they compare."""
    predict, limits = stock_yolo(model, min_score=ScoringOptions().threshold), {}
    (sequence,) = open_source(SourceOptions.load(source=source)).sequences
    (camera,) = sequence.scored
    for index in sequence.indices:
        frame = DepthEstimator()(sequence.frame(index))
        labels, found = frame.labels[camera], {}
        for step, level in enumerate([None, *SCALES["fog"].levels], CLEAR):
            with numpy_weather():
                image = in_images(frame, Weather.steady(Medium(level))).views[camera].image
            found[step] = match(predict(image), labels, False, False).label_of
        for number, box in enumerate(labels.xyxy):
            hits = {step: number in label_of for step, label_of in found.items()}
            limits[f"{frame.name} {box[0]:.0f} {box[1]:.0f}"] = bracket(hits)[0]
    return limits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="labelled images of one camera with LiDAR, such as KITTI's")
    parser.add_argument("--model", required=True)
    parser.add_argument("--sweep", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    subject = arguments.source, f"--model={arguments.model}"
    if arguments.sweep:
        print(json.dumps(sweep(arguments.source, arguments.model)))
        return
    from mufora.evaluate.limits import read_limits
    from mufora.evaluate.run import read_run

    with tempfile.TemporaryDirectory() as folder:
        runs = sorted(mufora("limit", *subject, f"--out={folder}/{turn}") for turn in range(3))
        limits = read_limits(read_run(Path(folder, "0")))
    script = python(__file__, *subject, "--sweep")
    swept = json.loads(script.output)
    same = [swept[f"{o.frame} {o.x1:.0f} {o.y1:.0f}"] == o.found for o in limits.itertuples()]
    print(f"mufora {runs[1]}; the script {script}, {script.seconds / runs[1].seconds:.1f}x")
    print(f"{sum(same)} of {len(same)} limits are the same")


if __name__ == "__main__":
    main()
