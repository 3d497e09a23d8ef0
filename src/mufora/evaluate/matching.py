"""Which detections are hits, and which targets were found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mufora.evaluate.run import Run
from mufora.frames.detections import ANY_CLASS, area, intersection, iou
from mufora.fuse.cluster import MIN_POINTS

HIT_IOU = 0.5
HIT_DISTANCE_M = 2.0
"""For 3D results, between the nearest points of the result and of the label."""
REGION_SHARE, REGION_IOU = 0.75, 0.1
"""A user's region may be loose: the box must lie mostly within it, and not be a speck."""
DISTANCE_STEP_M = 10
BOX = ["x1", "y1", "x2", "y2"]
_XYZ = ["x_m", "y_m", "z_m"]


@dataclass(frozen=True, eq=False)
class Matches:
    run: Run

    @cached_property
    def classes(self) -> list[str]:
        return self.run.classes

    @cached_property
    def frames(self) -> pd.DataFrame:
        """Those that count. A frame that the stack did not answer is a miss."""
        frames = self.run.frames
        return frames[(frames.status != "unreadable") & (frames.model != "none")]

    @cached_property
    def labels(self) -> pd.DataFrame:
        labels = self.run.labels[self.run.labels.row.isin(self.frames.index)]
        regions = labels[labels.label == ANY_CLASS]
        for_each_class = [regions.assign(label=name) for name in self.classes]
        return pd.concat(
            [labels[labels.label.isin(self.classes)], *for_each_class], ignore_index=True
        )

    @cached_property
    def detections(self) -> pd.DataFrame:
        """With `target`, the label that each one found or -1, and whether it is a `false` alarm."""
        found = self.run.detections
        found = found[found.label.isin(self.classes) & found.row.isin(self.frames.index)]
        found = found.sort_values("score", ascending=False, kind="stable").reset_index(drop=True)
        pairs = (found[["row", "label"]].reset_index(names="found")).merge(
            self.labels[["row", "label"]].reset_index(names="true")
        )
        one, other = found.loc[pairs.found], self.labels.loc[pairs.true]
        truth = self.frames.truth
        closeness, excused = self._closeness(one, other, truth[pairs.row].to_numpy() == "regions")
        target, taken = np.full(len(found), -1), set()
        ranked = pairs.assign(far=-closeness)[closeness > 0].sort_values(["found", "far"])
        for detection, label in zip(ranked.found.tolist(), ranked.true.tolist(), strict=True):
            if target[detection] < 0 and label not in taken:
                target[detection] = label
                taken.add(label)
        judged = (truth[found.row].to_numpy() == "labels") | found.index.isin(pairs.found)
        return found.assign(
            target=target, false=judged & (target < 0) & ~found.index.isin(pairs.found[excused])
        )

    def _closeness(
        self, found: pd.DataFrame, labels: pd.DataFrame, loose: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return how well each pair matches, 0 if not, and whether its label is one to ignore."""
        a, b = found[BOX].to_numpy(), labels[BOX].to_numpy()
        overlap, inside = iou(a, b), intersection(a, b) / area(a).clip(1e-9)
        fits = np.where(
            loose, (inside >= REGION_SHARE) & (overlap >= REGION_IOU), overlap >= HIT_IOU
        )
        closeness = overlap * fits
        if self.run.info.get("results_in_3d"):
            apart_m = np.linalg.norm(found[_XYZ].to_numpy() - labels[_XYZ].to_numpy(), axis=1)
            closeness = np.where(
                np.isnan(apart_m), closeness, (1 - apart_m / HIT_DISTANCE_M).clip(0)
            )
        counts = labels.counts.to_numpy() > 0
        return closeness * counts, ~counts & (inside >= HIT_IOU)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per chance to see a target, with its frame's columns, `hit` and `score`.

        That is each label; in a frame without any truth, each class, whose best detection counts.
        """
        sure = self.detections[self.detections.score >= self.run.threshold]
        labels = self.labels[self.labels.counts > 0]
        scores = sure[sure.target >= 0].set_index("target").score
        labelled = labels[["row", "label", "range_m", "lidar_points", *BOX]].assign(
            score=scores.reindex(labels.index), verified=True
        )
        blind = self.frames.index[self.frames.truth == ""]
        wanted = pd.MultiIndex.from_product([blind, self.classes], names=["row", "label"])
        best = (
            sure.groupby(["row", "label"])
            .score.max()
            .reindex(wanted)
            .reset_index()
            .assign(verified=False)
        )
        trials = pd.concat([labelled, best] if len(best) else [labelled], ignore_index=True).join(
            self.frames, on="row"
        )
        binned_m = np.ceil(trials.range_m / DISTANCE_STEP_M) * DISTANCE_STEP_M
        return trials.assign(
            hit=trials.score.notna(),
            true_distance_m=trials.distance_m.fillna(trials.range_m),
            at_m=trials.distance_m.fillna(binned_m),
            lidar_hit=(trials.lidar_points >= MIN_POINTS)
            .astype(float)
            .where(trials.lidar_points.notna()),
        ).sort_values("row", kind="stable")

    @cached_property
    def alarms(self) -> pd.DataFrame:
        """The judged detections from the threshold up, with their frame's columns."""
        found = self.detections
        judged = found[(found.score >= self.run.threshold) & (found.false | (found.target >= 0))]
        return judged[["row", "label", "false", "score", *BOX]].join(self.frames, on="row")
