"""The search against a sweep of all its levels, against labels, and against itself."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import mufora
from mufora.evaluate.levels import SCALES, bracket
from mufora.evaluate.limits import SIGHTING, read_limits
from mufora.evaluate.run import read_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a set of labelled images with LiDAR, such as KITTI's")
    parser.add_argument("--model", required=True)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    subject, fog = (arguments.source, arguments.model), SCALES["fog"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        own = mufora.limit(*subject, labels="none", out=folder / "own")
        labelled = mufora.limit(*subject, out=folder / "labelled")
        objects = own.folder / "reference"
        swept = mufora.benchmark(*subject, labels=objects, fog=fog.levels, out=folder / "sweep")
        search, sweep = read_run(own.folder), read_run(swept.folder)
        tried = sweep.keyed(sweep.labels).assign(
            step=fog.steps(sweep.frames.added_fog_m[sweep.labels.row])
        )
        true = {
            key: bracket(dict(zip(rows.step, rows.matched, strict=True)))[0]
            for key, rows in tried.groupby(SIGHTING)
        }
        limits = read_limits(search)
        limits["object"] = limits.object.str.rpartition("#")[2]  # As the labels name it.
        off = limits.set_index(SIGHTING).found - pd.Series(true).rename_axis(SIGHTING)
        frames = sweep.frames.frame.nunique()
        print(f"{search.info['inferences'] / frames:.1f} inferences a frame,", end=" ")
        print(f"against {sweep.info['inferences'] / frames:.0f} for the sweep")
        print(f"of {len(off)} limits, {(off == 0).sum()} are the sweep's,", end=" ")
        print(f"and {(off.abs() <= 2).sum()} are within two steps")
        keys = ["label", "keep", "distance_m"]
        both = own.curves.merge(labelled.curves, on=keys, suffixes=("", "_labels"))
        both = both.query("keep == 0.5 and more_objects_labels == 0")
        inside = both.limit.between(both.low_labels, both.high_labels)
        print(f"the curve lies in the labels' interval at {inside.sum()} of {len(both)} points")
        passed = sum(
            mufora.limit(
                *subject, baseline=own.folder, seed=seed, out=folder / f"seed {seed}"
            ).holds
            for seed in range(1, arguments.seeds + 1)
        )
        print(f"{passed} of {arguments.seeds} other seeds pass against it as the baseline")


if __name__ == "__main__":
    main()
