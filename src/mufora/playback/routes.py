"""The topics on which one sequence goes out, and those that weather keeps back."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from mufora.errors import InputError
from mufora.messages import cdr, topics
from mufora.options import Options
from mufora.pipeline.variants import weathers
from mufora.playback.outputs import Output, sensor_outputs, truth_outputs
from mufora.playback.profile import Profile, load_profile
from mufora.sources.cameras import framed_by_scans
from mufora.sources.sequence import Sequence
from mufora.sources.stream import Recorded, Role

_OUR_READINGS = (topics.VISIBILITY, topics.RAIN)
_LABEL_SAMPLES = 50


@dataclass(frozen=True, eq=False)
class Routes:
    sequence: Sequence
    options: Options
    profiles: list[Profile]
    can_publish: Callable[[Recorded], bool]

    @cached_property
    def recorded(self) -> list[Recorded]:
        """A bag's topics that are passed on. Its `/tf_static` goes out with ours."""
        kept_back = {*self.withheld, *self.options.stack.wait_for, topics.TF_STATIC}
        return [
            topic
            for topic in self.sequence.recorded
            if topic.topic not in kept_back
            and topic.topic not in self.readings
            and self.can_publish(topic)
        ]

    @cached_property
    def outputs(self) -> list[Output]:
        sensors = [output for output in self._sensor_outputs if output.topic not in self.withheld]
        frame_ids = {name: ids[0] for name, ids in self.frame_ids.items()}
        return [*sensors, *truth_outputs(self.sequence, frame_ids)]

    @cached_property
    def _sensor_outputs(self) -> list[Output]:
        """A bag's topic serves in the place of ours, and the last profile in that of the first."""
        sequence, by_topic = self.sequence, dict[str, Output]()
        stand_alone = all(stream.stands_alone for stream in sequence.images.values())
        for profile in self.profiles:
            all_cameras = not (sequence.recorded and stand_alone and profile is load_profile())
            by_topic |= {o.topic: o for o in sensor_outputs(profile, sequence, all_cameras)}
        taken = {topic.topic for topic in sequence.recorded}
        return [output for topic, output in by_topic.items() if topic not in taken]

    @cached_property
    def readings(self) -> set[str]:
        """Our weather topics. Without readings of ours, their names are free for the user's."""
        sequence, added = self.sequence, weathers(self.options.weather)
        stated = sequence.frame_conditions or [sequence.conditions]
        has_visibility = added or sequence.visibility or any(c.visibility_m for c in stated)
        has_rain = added or sequence.rain or any(c.rain_rate_mmh is not None for c in stated)
        return {t for t, has in zip(_OUR_READINGS, (has_visibility, has_rain), strict=True) if has}

    @cached_property
    def sensor_topics(self) -> dict[str, list[str]]:
        """Every topic that carries a sensor's images or points. Our own nodes read the first."""
        carrying = defaultdict(list)
        for topic in self.recorded:
            if topic.role in (Role.IMAGE, Role.CLOUD):
                carrying[topic.sensor].append(topic.topic)
        for output in self._sensor_outputs:
            if output.type != cdr.CAMERA_INFO and output.topic not in self.withheld:
                for sensor in self.sequence.lidars if output.once_a_frame else [output.sensor]:
                    carrying[sensor].append(output.topic)
        for name, stream in self.sequence.images.items():
            if not stream.stands_alone and stream.topic in carrying.get(name, ()):
                carrying[name].append(carrying[name].pop(0))
        return dict(carrying)

    @cached_property
    def home_topics(self) -> dict[str, str]:
        """The topic of each sensor that holds its data alone, and unchanged by a profile."""
        merged = {output.topic for output in self._sensor_outputs if output.once_a_frame}
        alone = {n: [t for t in own if t not in merged] for n, own in self.sensor_topics.items()}
        return {name: own[0] for name, own in alone.items() if own}

    @cached_property
    def frame_ids(self) -> dict[str, list[str]]:
        """The frames under which each camera is published."""
        sequence, rig = self.sequence, self.sequence.first_rig
        frames: dict[str, list[str]] = {name: [] for name in sequence.images}
        for name, stream in sequence.images.items():
            if stream.topic:
                frames[name] += [stream.frame_id, rig.camera(name).frame_id]
        for output in self._sensor_outputs:
            if output.type == cdr.IMAGE:
                frames[output.sensor].append(output.frame_id)
        return {name: list(dict.fromkeys(ids)) or [name] for name, ids in frames.items()}

    @cached_property
    def withheld(self) -> dict[str, str]:
        """The topics that cannot be given the added weather, each with the reason."""
        if not weathers(self.options.weather):
            return {}
        sensors = dict(self._unchangeable_sensors())
        reasons = {o.topic: sensors[o.sensor] for o in self._sensor_outputs if o.sensor in sensors}
        for topic in self.sequence.recorded:
            if topic.role is Role.UNCHANGEABLE:
                reasons[topic.topic] = (
                    f"this {topic.type.rpartition('/')[2]} cannot be given weather"
                )
            elif topic.role in (Role.IMAGE, Role.CLOUD) and topic.sensor in sensors:
                reasons[topic.topic] = sensors[topic.sensor]
        return reasons

    def _unchangeable_sensors(self) -> Iterator[tuple[str, str]]:
        sequence, rig = self.sequence, self.sequence.first_rig
        needs_model = self.options.weather.depth_model or not all(
            map(sequence.gives_depth, sequence.scored)
        )
        for name in sequence.images:
            if not needs_model and not sequence.gives_depth(name):
                yield name, "nothing gives its images a depth, unless --depth-model does"
        for name, stream in sequence.clouds.items():
            middle_ns = int(stream.stamps_ns[len(stream.stamps_ns) // 2])
            if rig.beam_origin(rig.lidars.get(name, name), middle_ns) is None:
                yield name, "no transform tells where its beams start"

    @cached_property
    def in_clear_air(self) -> dict[str, str]:
        """The topics that no stack may read, as they do not show the added weather."""
        reasons, added = dict(self.withheld), weathers(self.options.weather)
        if added and self.sequence.depth:
            reasons[topics.DEPTH] = "it holds the true depth"
        if any(weather.is_learned for weather in added):
            for name in self.sequence.clouds:
                reasons |= dict.fromkeys(
                    self.sensor_topics.get(name, ()), "learned fog changes only images"
                )
        return reasons

    def _forms_read(self, subscribed: set[str]) -> dict[str, str | None]:
        """A stack's boxes are in the pixels of the form of a picture that it reads."""
        rig, read = self.sequence.first_rig, self.sensors_on(subscribed)
        forms = {}
        for name in self.sequence.scored:
            original = rig.camera(name).copy_of or name
            halves = [original, *([rig.stereo[original].right] if original in rig.stereo else [])]
            others = [
                n
                for half in halves
                for n in self.sequence.images
                if half in (n, rig.camera(n).copy_of)
            ]
            forms[name] = next((form for form in (name, *others) if form in read), None)
        return forms

    def unread_cameras(self, subscribed: set[str]) -> list[str]:
        """Return the labelled cameras that go unscored only since the stack does not read them."""
        forms, scored = self._forms_read(subscribed), self.cameras_read(subscribed)
        unread = [name for name, form in forms.items() if not form and name not in scored]
        some = self.sequence.evenly_spaced(_LABEL_SAMPLES).indices if unread else ()
        labelled = {name for index in some for name in self.sequence.labels_at(index)[0]}
        return [name for name in unread if name in labelled]

    def cameras_read(self, subscribed: set[str]) -> tuple[str, ...]:
        """Return the cameras to score for a stack that subscribes to these topics."""
        forms = self._forms_read(subscribed)
        chosen = self.options.source.rig.cameras or self.options.source.rig.left_topic
        if chosen or not any(forms.values()):
            return tuple(dict.fromkeys(form or name for name, form in forms.items()))
        return tuple(dict.fromkeys(filter(None, forms.values())))

    def sequence_for(self, subscribed: set[str]) -> Sequence:
        """A stack that reads no camera gets a frame for each scan, whatever the cameras do."""
        sequence, read = self.sequence, self.sensors_on(subscribed)
        lidars = [name for name in sequence.lidars if name in read]
        by_frame = sequence.names or (sequence.labels and not sequence.labels.all_round)
        if not lidars or read & sequence.images.keys() or by_frame or not sequence.recorded:
            return sequence
        framed, count = framed_by_scans(sequence, lidars), self.options.source.frames
        return framed.evenly_spaced(count) if count else framed

    def require_weather_on(self, subscribed: set[str]) -> None:
        read = [
            t.topic for t in self.recorded if t.role is Role.UNAFFECTED and t.topic in subscribed
        ]
        if read and weathers(self.options.weather) and not self.sensors_on(subscribed):
            raise InputError(
                f"the stack reads {', '.join(read)}, which is taken for a radar or IMU, and no "
                "sensor that gets the added weather; feed it images or a LiDAR's clouds"
            )

    def sensors_on(self, subscribed: set[str]) -> set[str]:
        return {
            sensor for sensor, own in self.sensor_topics.items() if subscribed.intersection(own)
        }
