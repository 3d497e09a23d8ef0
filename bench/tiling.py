"""Tiling beside none and beside SAHI, with the same model and tiles, on a labelled source."""

import argparse
import tempfile
from functools import partial

import pandas as pd

import mufora
from mufora.detect import offline
from mufora.frames import Image


def _sahi(model: str, tile: int):
    offline.ultralytics()
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    loaded = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=model, confidence_threshold=0.1, device="cpu"
    )
    predict = partial(get_sliced_prediction, slice_height=tile, slice_width=tile, verbose=0)

    def sahi(image: Image):
        found = predict(image[..., ::-1].copy(), loaded).object_prediction_list
        return (
            [f.bbox.to_xyxy() for f in found],
            [f.score.value for f in found],
            [f.category.name for f in found],
        )

    return sahi


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--model", required=True)
    parser.add_argument("--tile", type=int, default=320)
    parser.add_argument("--frames", type=int, default=0)
    arguments = parser.parse_args()
    # Below a score of 0.1, SAHI leaves its default merging.
    runs = [
        (arguments.model, {"tile": arguments.tile, "min_score": 0.1}),
        (_sahi(arguments.model, arguments.tile), {}),
    ]
    for model, options in runs:
        with tempfile.TemporaryDirectory() as folder:
            mufora.benchmark(
                arguments.source, model, out=folder, frames=arguments.frames, **options
            )
            print(pd.read_csv(f"{folder}/tables/sizes.csv").round(3).to_string(index=False))
            print(
                pd.read_csv(f"{folder}/frames.csv").groupby("variant").latency_ms.mean().round(1),
                flush=True,
            )


if __name__ == "__main__":
    main()
