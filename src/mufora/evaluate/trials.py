"""A run as chances to see a target, and as alarms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mufora.evaluate.rows import NO_MODEL, UNREADABLE
from mufora.evaluate.run import Run
from mufora.evaluate.tables import BOX
from mufora.frames.detections import ANY_CLASS
from mufora.fuse.cluster import MIN_POINTS

DISTANCE_STEP_M = 10
_PLACE = ["range_m", "lidar_points", *BOX]


def with_distances(targets: pd.DataFrame) -> pd.DataFrame:
    """Add `true_distance_m`, and `at_m`: the stated distance, or the step of the label's range."""
    binned_m = np.ceil(targets.range_m / DISTANCE_STEP_M).clip(lower=1) * DISTANCE_STEP_M
    return targets.assign(
        true_distance_m=targets.distance_m.fillna(targets.range_m),
        at_m=targets.distance_m.fillna(binned_m),
    )


@dataclass(frozen=True, eq=False)
class Trials:
    run: Run

    @property
    def classes(self) -> list[str]:
        return self.run.classes

    @cached_property
    def frames(self) -> pd.DataFrame:
        """Those that count. A frame that the stack did not answer is a miss."""
        frames = self.run.frames
        return frames[(frames.status != UNREADABLE) & (frames.model != NO_MODEL)]

    @property
    def has_reference(self) -> bool:
        return bool((self.frames.truth != "").any())

    @cached_property
    def labels(self) -> pd.DataFrame:
        labels = self.run.labels[["row", "object", "label", "counts", *_PLACE]]
        labels = labels[labels.row.isin(self.frames.index)]
        regions = labels[labels.label == ANY_CLASS]
        for_each_class = [regions.assign(label=name) for name in self.classes]
        return pd.concat(
            [labels[labels.label.isin(self.classes)], *for_each_class], ignore_index=True
        )

    @cached_property
    def detections(self) -> pd.DataFrame:
        """At any score, best first, with whether each is a `false` alarm."""
        found = self.run.detections
        counts = np.flatnonzero(found.label.isin(self.classes) & found.row.isin(self.frames.index))
        order = counts[np.argsort(-found.score.to_numpy()[counts], kind="stable")]
        found = found[["row", "object", "label", "score", "counts", "matched", *BOX]].take(order)
        return found.assign(false=(found.counts > 0) & (found.object == ""))

    @cached_property
    def targets(self) -> pd.DataFrame:
        """One row per label that counts, with its frame's columns, `hit` and `score`."""
        labels = self.labels[self.labels.counts > 0]
        scores = self.detections.loc[self.detections.matched, ["row", "object", "score"]]
        targets = (
            labels.drop(columns="counts").merge(scores, how="left").join(self.frames, on="row")
        )
        seen_by_lidar = (targets.lidar_points >= MIN_POINTS).astype(float)
        return (
            with_distances(targets)
            .assign(
                hit=targets.score.notna(),
                lidar_hit=seen_by_lidar.where(targets.lidar_points.notna()),
            )
            .sort_values("row", kind="stable")
        )

    @cached_property
    def reports(self) -> pd.DataFrame:
        """One row per class in each unlabelled frame, with the `count` of its detections.

        Nothing says that they are right: `hit` means that there is one, and `score` is the best.
        """
        sure = self.detections[self.detections.score >= self.run.threshold]
        unlabelled = self.frames.index[self.frames.truth == ""]
        wanted = pd.MultiIndex.from_product([unlabelled, self.classes], names=["row", "label"])
        best = sure.groupby(["row", "label"]).score.agg(score="max", count="size").reindex(wanted)
        reports = best.fillna({"count": 0}).reset_index().join(self.frames, on="row")
        return reports.assign(hit=reports.score.notna(), at_m=reports.distance_m)

    @property
    def observations(self) -> pd.DataFrame:
        """The targets, or without any reference the reports."""
        return self.targets if self.has_reference else self.reports

    @cached_property
    def alarms(self) -> pd.DataFrame:
        """The judged detections from the threshold up, with their frame's columns."""
        found = self.detections
        judged = found[(found.score >= self.run.threshold) & (found.counts > 0)]
        return judged[["row", "label", "false", "score", *BOX]].join(self.frames, on="row")
