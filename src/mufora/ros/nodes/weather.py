"""Adds fog, rain and snow to live sensors, and reports them on the weather topics."""

from mufora.frames import Conditions, Frame
from mufora.frames.transforms import BASE
from mufora.messages import cdr, topics
from mufora.messages.weather import RAIN, VISIBILITY, write_reading
from mufora.ros.node import run_node
from mufora.ros.relay import Relay


class Weather(Relay):
    NAME = "mufora_weather"
    PARAMETERS = (
        "fog",
        "rain",
        "snow",
        "leaves",
        "lens_drops",
        "sensor_model",
        "patchiness",
        "seed",
    )

    def start(self) -> None:
        self._visibility = self.publisher(topics.VISIBILITY, cdr.RANGE)
        self._rain = self.publisher(topics.RAIN, cdr.VECTOR)
        super().start()
        self.conditions = Conditions(rain_rate_mmh=0.0)

    def published(self, frame: Frame) -> None:
        header, conditions = cdr.header(frame.stamp_ns, BASE), frame.conditions
        if conditions.visibility_m:
            self._visibility.publish(write_reading(VISIBILITY, header, conditions.visibility_m))
        self._rain.publish(write_reading(RAIN, header, conditions.rain_rate_mmh or 0.0))


def main() -> None:
    run_node(Weather)


if __name__ == "__main__":
    main()
