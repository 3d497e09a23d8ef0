"""The detection rate and what goes with it. Tables, sentences and verdicts take it from here."""

from dataclasses import asdict, dataclass, fields

import pandas as pd

from mufora.evaluate.uncertainty import TAIL, effective_size, rate_interval, units


@dataclass(frozen=True)
class Rate:
    frames: int
    objects: int
    """Distinct ones."""
    targets: int
    """Each object once per frame."""
    found: int
    detection_rate: float
    rate_low: float
    rate_high: float
    confidence: float
    """The mean score of the hits."""

    @classmethod
    def of(cls, targets: pd.DataFrame, tail: float = TAIL) -> "Rate":
        """`targets` are some rows of `Trials.targets`."""
        objects = pd.factorize(targets.sequence + "\n" + targets.object)[0]
        count, found = len(targets), int(targets.hit.sum())
        low, high = rate_interval(found / count, effective_size(units(targets), objects), tail)
        frames, confidence = targets.row.nunique(), float(targets.score.mean())
        return cls(
            frames, int(objects.max()) + 1, count, found, found / count, low, high, confidence
        )


RATE_COLUMNS = [entry.name for entry in fields(Rate)]
RATE_NEEDS = ["row", "sequence", "frame", "stamp_ns", "stamped", "object", "hit", "score"]


def rates(targets: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return `by` and a `Rate` for each group."""
    needed = targets[list({*by, *RATE_NEEDS})]
    rows = [
        dict(zip(by, key, strict=True)) | asdict(Rate.of(group))
        for key, group in needed.groupby(by, dropna=False)
    ]
    return pd.DataFrame(rows, columns=[*by, *RATE_COLUMNS]).astype(targets[by].dtypes)


def reported(reports: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Describe `Trials.reports`, which can be counted but are neither right nor wrong."""
    return (
        reports.groupby(by, dropna=False)
        .agg(
            frames=("hit", "size"),
            frames_with_detection=("hit", "sum"),
            detections_per_frame=("count", "mean"),
            confidence=("score", "mean"),
        )
        .reset_index()
    )


def error_rates(rated: pd.DataFrame, alarms: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Add to `rates` the share of targets that were missed, and of alarms that were false."""
    false = alarms.groupby(by, dropna=False).false.mean().rename("fdr").reset_index()
    return rated.assign(fnr=1 - rated.detection_rate).merge(false, on=by, how="outer")
