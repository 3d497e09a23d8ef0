"""`mufora report` on a long run, beside pandas reading its tables and nothing more."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import mufora, python

from mufora.evaluate.run_writer import write_info
from mufora.files import read_json

_READING = """
import sys, pandas
tables = [pandas.read_csv(f"{sys.argv[1]}/{n}.csv") for n in ("frames", "detections", "labels")]
"""
_SEQUENCE_FRAMES, _OBJECT_FRAMES, _PERIOD_NS = 1000, 20, 10**8


def lengthen(short: Path, folder: Path, frames: int, detections: int) -> None:
    """Repeat a run's frames as drives. Scores vary, and faint boxes fill up the detections."""
    folder.mkdir()
    shutil.copy(short / "sensors.csv", folder)
    info = read_json(short / "run.json")
    tables = {
        name: pd.read_csv(short / f"{name}.csv", dtype=str, keep_default_na=False)
        for name in ("frames", "detections", "labels")
    }
    rng, names = np.random.default_rng(0), tables["frames"].frame.unique()
    number = np.arange(frames // tables["frames"].variant.nunique())
    moments = pd.DataFrame(
        {
            "frame": names[number // _OBJECT_FRAMES % len(names)],
            "number": number,
            "sequence": [f"drive {n // _SEQUENCE_FRAMES}" for n in number],
            "stamp_ns": (number + 10) * _PERIOD_NS,
        }
    )
    for name, table in tables.items():
        long = moments.merge(table.drop(columns=["sequence", "stamp_ns"]))
        if name == "frames":
            long["stamped"] = "true"
        else:
            track = long.object + "-" + (long.number // _OBJECT_FRAMES).astype(str)
            long["object"] = track.where(long.object != "", "")
        if name == "detections":
            faint = long[long.score.astype(float) < 0.3].assign(object="", matched="false")
            more = faint.sample(max(detections - len(long), 0), replace=True, random_state=0)
            long = pd.concat([long, more]).sort_values(["number", "variant"], kind="stable")
            long["score"] = (long.score.astype(float) * rng.uniform(0.98, 1, len(long))).round(5)
        long.assign(frame=long.stamp_ns)[table.columns].to_csv(folder / f"{name}.csv", index=False)
        info["rows"][name] = len(long)
    write_info(folder, info)
    print(info["rows"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="labelled images with LiDAR, such as KITTI's")
    parser.add_argument("--model", required=True)
    parser.add_argument("--frames", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        short, long = Path(name, "short"), Path(name, "long")
        model = f"--model={arguments.model}"
        mufora("benchmark", arguments.source, model, "--fog=200,100,50", f"--out={short}")
        lengthen(short, long, arguments.frames, 20 * arguments.frames)
        ours, reading = mufora("report", long), python("-c", _READING, long)
    print(f"mufora {ours}; pandas reading {reading}, {reading.seconds / ours.seconds:.2f}x")


if __name__ == "__main__":
    main()
