"""Weather, then restoring: everything between a source and the detector."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from mufora.depth.estimator import DepthEstimator, with_depth_faults
from mufora.detect.detector import pick_device
from mufora.errors import InputError
from mufora.frames import Frame
from mufora.frames.frame import Undecoded
from mufora.messages.images import read_image, with_pixels
from mufora.options import Options, ReadingOptions, WeatherOptions
from mufora.pipeline.blank import blank
from mufora.pipeline.variants import Variant
from mufora.restore import dehaze
from mufora.restore.outliers import filtered_clouds
from mufora.sources.readings import Readings
from mufora.sources.sequence import Sequence
from mufora.sources.weather_log import read_weather_log
from mufora.weather.medium import MIN_VISIBILITY_M, Medium
from mufora.weather.sensor_model import load_sensor_model
from mufora.weather.weather import Weather


class Stages:
    def __init__(
        self, options: WeatherOptions, device: str = "auto", logs: ReadingOptions | None = None
    ) -> None:
        """`logs` says how to read a visibility log that is given as fog."""
        self._options, self._wanted_device = options, device
        self._sensors = load_sensor_model(options.sensor_model)
        self._profiles: dict[str, Readings] = {}
        self._learned: dict[str, Callable[[Frame], Frame]] = {}
        for fog in options.fog:
            if isinstance(fog, str) and Path(fog).is_dir():
                from mufora.weather.learned import LearnedFog

                self._learned[fog] = LearnedFog(Path(fog), self._device)
            elif isinstance(fog, str):
                self._profiles[fog] = _profile(Path(fog), logs or ReadingOptions())

    @classmethod
    def of(cls, options: Options) -> "Stages":
        return cls(options.weather, options.detector.device, options.source.readings)

    @cached_property
    def _device(self) -> str:
        return pick_device(self._wanted_device)

    @cached_property
    def _depth(self) -> DepthEstimator:
        return DepthEstimator(self._options.depth_model, self._device)

    def apply(
        self, frame: Frame, variants: list[Variant], sequence: Sequence | None = None
    ) -> list[Frame]:
        """Return the frame in each variant. `sequence` is its own, unless it is live."""
        deep = frame
        if any(variant.adds_weather and not variant.is_learned for variant in variants):
            deep = self._with_depth(frame, sequence)
        return self._apply(frame, deep, variants, sequence, in_clouds=True)

    def varying(
        self, frame: Frame, sequence: Sequence, only_images: bool
    ) -> Callable[[Variant], Frame]:
        """Work out the depth once, for variants that are not known yet.

        `only_images` spares the clouds and the unscored halves of stereo pairs.
        """
        deep = self._with_depth(frame, sequence)
        if only_images:
            spared = {pair.right for pair in frame.stereo.values()} - frame.scored.keys()
            deep = replace(deep, views={n: v for n, v in deep.views.items() if n not in spared})
        return lambda variant: self._apply(frame, deep, [variant], sequence, not only_images)[0]

    def _with_depth(self, frame: Frame, sequence: Sequence | None) -> Frame:
        return with_depth_faults(self._depth(self._without_gaps(frame, sequence)))

    def _apply(
        self,
        frame: Frame,
        deep: Frame,
        variants: list[Variant],
        sequence: Sequence | None,
        in_clouds: bool,
    ) -> list[Frame]:
        weathered: dict[Variant, Frame] = {Variant(): frame}
        results = []
        for variant in variants:
            weather = Variant(variant.fog, variant.rain, variant.snow, variant.leaves)
            if weather not in weathered:
                if isinstance(weather.fog, str) and weather.is_learned:
                    changed = self._learned[weather.fog](frame)
                else:
                    changed = self._weather(deep, weather, sequence, in_clouds)
                weathered[weather] = _as_published(changed, frame)
            start = time.perf_counter()
            restored = self._restore(weathered[weather], variant)
            spent_ms = 1000 * (time.perf_counter() - start)
            restored = _as_published(restored, weathered[weather])
            results.append(
                replace(restored, variant=variant.name(frame.variant), restore_ms=spent_ms)
            )
        return results

    def _without_gaps(self, frame: Frame, sequence: Sequence | None) -> Frame:
        """Leave out the images whose depth would come from a sensor that skipped this moment."""
        has_points = any(scan.base_from_cloud is not None for scan in frame.scans.values())
        if self._options.depth_model or sequence is None or has_points:
            return frame
        paired = {
            n
            for left in frame.stereo
            if frame.partner(left)
            for n in (left, frame.stereo[left].right)
        }
        lost = {
            name
            for name, view in frame.views.items()
            if view.lens
            and view.depth_m is None
            and not {name, view.copy_of} & paired
            and sequence.gives_depth(name)
        }
        if not lost:
            return frame
        problem = (
            "some images get no weather and are left out, as no scan or stereo partner is near them"
        )
        views = {name: view for name, view in frame.views.items() if name not in lost}
        return replace(frame, views=views, problems=(*frame.problems, problem))

    def _weather(
        self, frame: Frame, variant: Variant, sequence: Sequence | None, in_clouds: bool
    ) -> Frame:
        from mufora.weather.stage import add_weather  # With Numba, which is slow to import.

        options = self._options

        def medium_at(stamp_ns: int) -> Medium:
            fog = variant.fog
            if isinstance(fog, str):  # The log is stretched over the sequence.
                values, progress = (
                    self._profiles[fog].values,
                    sequence.progress(stamp_ns) if sequence else 0,
                )
                fog = max(float(values[round(progress * (len(values) - 1))]), MIN_VISIBILITY_M)
            rates = variant.rain or 0, variant.snow or 0
            return Medium(fog, *rates, options.patchiness, variant.leaves or 0)

        weather = Weather(
            medium_at,
            options.seed,
            self._device,
            self._sensors,
            None,
            options.lens_drops,
            in_clouds,
        )
        return add_weather(frame, weather)

    def _restore(self, frame: Frame, variant: Variant) -> Frame:
        if variant.blank:
            return blank(frame)
        if variant.lidar_filter:
            frame = filtered_clouds(frame)
        if variant.dehaze == "dcp":
            return frame.with_images(
                {n: dehaze.dark_channel(v.image) for n, v in frame.views.items()}
            )
        if variant.dehaze == "physical":
            return dehaze.physical_frame(frame, self._depth, self._sensors.camera)
        return frame


def _profile(path: Path, logs: ReadingOptions) -> Readings:
    # Only the log's own steps matter here, so any time zone will do.
    log = read_weather_log(path, logs.log_timezone or "UTC", logs.log_dates, logs.log_units)
    if log.visibility is None:
        raise InputError(f"{path}: has no visibility column; name it visibility_m")
    return log.visibility


def _as_published(changed: Frame, before: Frame) -> Frame:
    """Put changed images through their own encoding, so that we see what a stack sees."""
    views = {}
    for name, view in changed.views.items():
        if view.message is not None and view.pixels is not before.views[name].pixels:
            message = with_pixels(view.message, view.image, view.bits)
            pixels = Undecoded(view.size, partial(read_image, message, view.bits))
            view = replace(view, pixels=pixels, message=message)
        views[name] = replace(view, depth_m=before.views[name].depth_m)
    return replace(changed, views=views)
