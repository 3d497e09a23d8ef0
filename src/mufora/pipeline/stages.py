"""Weather, then restoring: everything between a source and the detector."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from mufora.depth.estimator import DepthEstimator
from mufora.detect.detector import pick_device
from mufora.errors import InputError
from mufora.frames import Frame
from mufora.pipeline.variants import Variant
from mufora.restore import dehaze
from mufora.restore.outliers import filter_cloud
from mufora.settings import Settings
from mufora.sources.readings import Readings
from mufora.sources.weather_log import read_weather_log
from mufora.weather.medium import MIN_VISIBILITY_M, Medium
from mufora.weather.stage import add_weather, assumed_calibration

A = TypeVar("A")
B = TypeVar("B")


class Stages:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._profiles: dict[str, Readings] = {}
        self._learned: dict[str, Callable[[Frame], Frame]] = {}
        for fog in settings.fog:
            if isinstance(fog, str) and Path(fog).is_dir():
                from mufora.weather.learned import LearnedFog

                self._learned[fog] = LearnedFog(Path(fog), self._device)
            elif isinstance(fog, str):
                # Only the log's own steps matter here, so any time zone will do.
                log = read_weather_log(
                    Path(fog), settings.log_timezone or "UTC", settings.log_dates
                )
                if log.visibility is None:
                    raise InputError(f"{fog}: has no visibility column; name it visibility_m")
                self._profiles[fog] = log.visibility

    @cached_property
    def _device(self) -> str:
        return pick_device(self._settings.device)

    @cached_property
    def _depth(self) -> DepthEstimator:
        return DepthEstimator(self._settings.depth_model, self._device)

    def apply(self, frame: Frame, variants: list[Variant], progress: float = 0.0) -> list[Frame]:
        """Return the frame in each variant. `progress` runs from 0 to 1 over its sequence."""
        deep = frame
        if frame.left is not None and any(
            v.adds_weather and v.fog not in self._learned for v in variants
        ):
            deep = replace(frame, depth_m=self._depth(frame))
        weathered: dict[Variant, Frame] = {Variant(): frame}
        results = []
        for variant in variants:
            weather = Variant(variant.fog, variant.rain, variant.snow)
            if weather not in weathered:
                changed = self._weather(deep, weather, progress)
                weathered[weather] = replace(changed, depth_m=frame.depth_m)
            start = time.perf_counter()
            restored = self._restore(weathered[weather], variant)
            spent_ms = 1000 * (time.perf_counter() - start)
            results.append(
                replace(restored, variant=variant.name(frame.variant), restore_ms=spent_ms)
            )
        return results

    def _weather(self, frame: Frame, weather: Variant, progress: float) -> Frame:
        fog = weather.fog
        if isinstance(fog, str):
            if fog in self._learned:
                return self._learned[fog](frame)
            values = self._profiles[fog].values
            fog = max(float(values[round(progress * (len(values) - 1))]), MIN_VISIBILITY_M)
        medium = Medium(fog, weather.rain or 0, weather.snow or 0, self._settings.patchiness)
        return add_weather(frame, medium, self._settings.seed, self._device)

    def _restore(self, frame: Frame, variant: Variant) -> Frame:
        if variant.lidar_filter:
            frame = replace(frame, clouds={n: filter_cloud(c) for n, c in frame.clouds.items()})
        if variant.dehaze == "dcp":
            images = (
                None if i is None else dehaze.dark_channel(i) for i in (frame.left, frame.right)
            )
            return replace(frame, left=next(images), right=next(images))
        if variant.dehaze == "physical":
            return dehaze.physical_frame(frame, assumed_calibration(frame), self._depth)
        return frame


def ahead(work: Callable[[A], B], items: Iterable[A], threads: int, depth: int) -> Iterator[B]:
    """Yield `work(item)` in order, with at most `depth` results waiting."""
    pool = ThreadPoolExecutor(threads)
    waiting: deque[Future[B]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
