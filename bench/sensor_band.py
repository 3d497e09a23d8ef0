"""How far the response of a camera moves a limit in fog. The default band comes from it."""

import argparse

import numpy as np

from mufora.depth.estimator import DepthEstimator
from mufora.detect.detector import Detector
from mufora.evaluate.matching import UNMATCHED, match
from mufora.options import Options
from mufora.sources.opening import open_source
from mufora.weather.camera import in_images
from mufora.weather.medium import Medium
from mufora.weather.sensor_model import load_sensor_model
from mufora.weather.weather import Weather

VISIBILITIES_M = (800, 318, 127, 80, 50, 32, 20, 13)
CAMERAS = {
    "default": {},
    "linear": {"gamma": 1.0},
    "sRGB": {"gamma": 2.2},
    "sRGB, fixed exposure": {"gamma": 2.2, "veil_removed": 0, "exposure": 0},
    "harshest": {"gamma": 2.2, "veil_removed": 0, "exposure": 1, "skylight": 5},
    "mildest": {"gamma": 1.0, "veil_removed": 0.9, "skylight": 2.5},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="labelled, and in clear air")
    parser.add_argument("--model", required=True)
    arguments = parser.parse_args()
    (sequence,) = open_source(Options.load(source=arguments.source).source).sequences
    frames = [DepthEstimator()(sequence.frame(index)) for index in sequence.indices]
    camera, detect, default = sequence.scored[0], Detector(arguments.model), load_sensor_model()

    def hits(frame) -> set[int]:
        (found,) = detect([frame.views[camera].image])
        matching = match(found[found.score >= 0.5], frame.labels[camera], False, False)
        return set(matching.label_of.tolist()) - {UNMATCHED}

    in_clear = [hits(frame) for frame in frames]
    count = sum(map(len, in_clear))
    print(f"Of {count} objects found in clear air, the share found at {VISIBILITIES_M} m:")
    for name, changes in CAMERAS.items():
        sensors = default.model_copy(update={"camera": default.camera.model_copy(update=changes)})
        shares = []
        for visibility_m in VISIBILITIES_M:
            weather = Weather.steady(Medium(visibility_m), sensors=sensors)
            foggy = (hits(in_images(frame, weather)) for frame in frames)
            shares.append(sum(len(a & b) for a, b in zip(in_clear, foggy, strict=True)) / count)
        falling = np.minimum.accumulate(shares)
        half_m = np.exp(np.interp(0.5, falling[::-1], np.log(VISIBILITIES_M[::-1])))
        print(f"{name:22} {np.round(shares, 2)}  half are lost at {half_m:.0f} m", flush=True)


if __name__ == "__main__":
    main()
