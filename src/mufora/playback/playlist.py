"""The messages of each frame, in the order in which they go out."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from typing import Any

from mufora.cores import threads
from mufora.frames import Frame
from mufora.frames.rig import VEHICLE, Rig
from mufora.frames.transforms import Transforms
from mufora.fuse.fusion import with_lidar_points
from mufora.messages import cdr, topics
from mufora.messages.frame_info import FrameInfo, Input
from mufora.options import Options
from mufora.pipeline.ahead import ahead
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import Variant, variants, weathers
from mufora.playback import tf
from mufora.playback.profile import Profile
from mufora.playback.routes import Routes
from mufora.playback.schedule import Message, Schedule
from mufora.playback.timeline import Slot, Timeline
from mufora.playback.trial import is_given, shows_nothing
from mufora.sources.cameras import unscored_cameras
from mufora.sources.sequence import Sequence, Source
from mufora.sources.stream import Recorded, Role

BLANK_PERIOD_NS = 100_000_000
_SENSOR_TYPES = (*cdr.IMAGES, cdr.CLOUD)
_CLOCK_SAMPLE_NS = 500_000_000


@dataclass(frozen=True)
class Step:
    slot: Slot
    info: FrameInfo
    messages: list[Message]


@dataclass(frozen=True)
class TopicType:
    type: str
    latched: bool = False
    definition: str = ""
    is_input: bool = False
    """Whether a subscriber to it may be the stack."""
    is_copy: bool = False
    """Whether it only repeats a bag's topic under the dataset's name."""
    is_truth: bool = False
    """Whether it goes only into bags."""


class Playlist:
    def __init__(
        self,
        source: Source,
        options: Options,
        profiles: list[Profile],
        can_publish: Callable[[Recorded], bool] = lambda topic: True,
    ) -> None:
        self._source, self._options, self._stages = source, options, Stages.of(options)
        self._profiles, self._can_publish = profiles, can_publish
        self._arrange(source.sequences)
        self._subscribed: set[str] = set()
        self.framed_only = False
        self.counts_points = False
        """Whether to count the LiDAR's points on each label."""
        self._publishes_poses = any(not s.recorded and s.moving for s in source.sequences)
        self._odometry = {profile.odometry for profile in profiles if self._publishes_poses}
        self._tree = lru_cache(maxsize=2)(self._new_tree)
        self._static = b""
        self.topics = dict(self._topic_types())

    def _arrange(self, sequences: list[Sequence]) -> None:
        options, player = self._options, self._options.player
        self.timeline = Timeline(
            sequences, variants(options), player.start_offset, player.playback_duration
        )
        self.routes = {s: Routes(s, options, self._profiles, self._can_publish) for s in sequences}

    def play_to(self, subscribed: set[str]) -> None:
        """Suit the frames to the topics that the stack on trial reads, before the first step."""
        self._subscribed = subscribed
        for routes in self.routes.values():
            routes.require_weather_on(subscribed)
        self._arrange([routes.sequence_for(subscribed) for routes in self.routes.values()])

    def _topic_types(self) -> Iterator[tuple[str, TopicType]]:
        yield topics.CONDITIONS, TopicType(cdr.DIAGNOSTICS)
        yield topics.TF_STATIC, TopicType(cdr.TRANSFORMS, latched=True)
        if self._publishes_poses:
            yield topics.TF, TopicType(cdr.TRANSFORMS)
        for topic in self._odometry:
            yield topic, TopicType(cdr.ODOMETRY)
        for routes in self.routes.values():
            for topic in routes.readings:
                yield topic, TopicType(cdr.RANGE if topic == topics.VISIBILITY else cdr.VECTOR)
            for output in routes.outputs:
                is_input = output.topic not in (topics.LABELS, topics.DEPTH)
                named = self._options.player.profile != "auto"
                is_copy = (
                    is_input
                    and not named
                    and any(t.sensor == output.sensor for t in routes.recorded)
                )
                yield output.topic, TopicType(output.type, is_input=is_input, is_copy=is_copy)
            for own in routes.recorded:
                is_truth = own.role is Role.LABELS
                is_reading = own.role in (Role.VISIBILITY, Role.RAIN)
                is_input = not (own.latched or is_reading or is_truth or own.topic == topics.TF)
                kind = TopicType(own.type, own.latched, own.definition, is_input, is_truth=is_truth)
                yield own.topic, kind

    def sensors_on(self) -> dict[str, list[str]]:
        """Return for each topic with images or points the sensors that it carries."""
        carried: dict[str, dict[str, None]] = defaultdict(dict)
        for routes in self.routes.values():
            for sensor, own in routes.sensor_topics.items():
                for topic in own:
                    carried[topic][sensor] = None
        return {topic: list(sensors) for topic, sensors in carried.items()}

    def not_for_trial(self) -> set[str]:
        """Return the topics that would do a stack's work for it."""
        derived = set[str]()
        for sequence, routes in self.routes.items():
            own = {topic.topic for topic in routes.recorded if not is_given(topic)}
            clouds = {topic.topic for topic in routes.recorded if topic.role is Role.CLOUD}
            # Whatever their names, the scored cameras and a bag's only clouds are sensors.
            own -= {sequence.images[name].topic for name in sequence.scored}
            derived |= own - clouds if clouds <= own else own
        return {topics.LABELS} | derived - set(self._options.player.topics)

    def in_clear_air(self) -> dict[str, str]:
        """Return the topics that no stack may read, each with the reason."""
        return {t: why for routes in self.routes.values() for t, why in routes.in_clear_air.items()}

    def cameras(self, sequence: Sequence) -> tuple[str, ...]:
        return (
            self.routes[sequence].cameras_read(self._subscribed)
            if self._subscribed
            else sequence.scored
        )

    def unread_cameras(self) -> list[str]:
        every = (routes.unread_cameras(self._subscribed) for routes in self.routes.values())
        return sorted({name for names in every for name in names})

    def notes(self) -> list[str]:
        """Say what goes untested."""
        scored = {name for sequence in self.routes for name in self.cameras(sequence)}
        return unscored_cameras(self._source, scored) + self.weather_notes()

    def weather_notes(self) -> list[str]:
        if not weathers(self._options.weather):
            return []
        every = self.routes.values()
        withheld = {topic: why for routes in every for topic, why in routes.withheld.items()}
        notes = [f"{topic} was withheld, as {why}." for topic, why in withheld.items()]
        unaffected = {
            t.topic for routes in every for t in routes.recorded if t.role is Role.UNAFFECTED
        }
        if unaffected:
            notes.append(f"Radar and IMU pass without weather: {', '.join(sorted(unaffected))}.")
        if any(w.is_learned for w in weathers(self._options.weather)) and any(
            s.clouds for s in self.routes
        ):
            notes.append("Learned fog changes only the images, so the clouds are in clear air.")
        return notes

    def steps(self, slots: Iterable[Slot]) -> Generator[Step, None, None]:
        previous = None
        # Video is decoded in order.
        in_order = any(s.is_video for own in self.routes for s in own.images.values())
        loaders = 1 if in_order or not weathers(self._options.weather) else threads()
        for slot, frame in ahead(self._load, slots, loaders, loaders + 1):
            follows = previous is not None and not slot.first and previous.index == slot.index - 1
            exact = self._is_exact(slot.sequence)
            yield self._step(Schedule(slot, frame, self._stages, exact, follows, self.framed_only))
            previous = slot

    def blank_steps(self, step: Step, after_ns: int) -> Iterator[Step]:
        """Repeat a frame from `after_ns` on and for ever, with nothing to be seen in it."""
        slot, variant = step.slot, Variant(blank=True)
        (frame,) = self._stages.apply(step.info.frame, [variant], slot.sequence)
        frame = replace(frame, variant=step.info.frame.variant, problems=())
        routes, exact = self.routes[slot.sequence], self._is_exact(slot.sequence)
        blanked = {topic for own in routes.sensor_topics.values() for topic in own}
        stamps_ns = [slot.stamp_ns, *step.info.input_stamps_ns]
        for later_ns in count(after_ns - min(stamps_ns), BLANK_PERIOD_NS):
            shift_ns, stamp_ns = slot.shift_ns + later_ns, slot.stamp_ns + later_ns
            until_ns = stamp_ns + BLANK_PERIOD_NS
            again = Slot(slot.position, slot.sequence, variant, slot.index, shift_ns, until_ns)
            made = self._step(Schedule(again, frame, self._stages, exact, False, self.framed_only))
            messages = [
                message
                for message in made.messages
                if abs(message.stamp_ns - stamp_ns) < BLANK_PERIOD_NS
                or message.stamp_ns - later_ns in stamps_ns
                if message.topic in blanked
                or shows_nothing(message.topic, self.topics[message.topic].type)
            ]
            yield Step(made.slot, replace(made.info, shares_scan=False), messages)

    def _is_exact(self, sequence: Sequence) -> bool:
        """Under one stamp, the parts of a moving vehicle's frame would lie in the wrong places."""
        if self._options.player.sync == "auto":
            return self._source.kind != "bag" and not sequence.moving
        return self._options.player.sync == "exact"

    def _load(self, slot: Slot) -> tuple[Slot, Frame]:
        sequence = slot.sequence if slot.variant.changes_data else slot.sequence.for_passing_on
        frame = sequence.frame(slot.index, self.cameras(slot.sequence))
        (frame,) = self._stages.apply(frame, [slot.variant], slot.sequence)
        return slot, with_lidar_points(frame) if self.counts_points else frame

    def _new_tree(self, sequence: Sequence, rig: Rig) -> tuple[Transforms, bytes, list[Any]]:
        tree = tf.published_tree(self.routes[sequence], rig, self._publishes_poses)
        return tree, tf.static_message(tree, 0), tf.fixed_samples(tree)

    def _step(self, schedule: Schedule) -> Step:
        slot, routes = schedule.slot, self.routes[schedule.slot.sequence]
        tree, static, fixed = self._tree(slot.sequence, slot.sequence.rig(slot.index))
        messages = [
            *(message for topic in sorted(routes.readings) for message in schedule.readings(topic)),
            *(message for topic in routes.recorded for message in schedule.recorded(topic)),
            *(message for output in routes.outputs for message in schedule.output(output)),
        ]
        if self._publishes_poses:
            messages += self._poses(schedule, tree, messages)
        if self._options.stack.wait_for:
            messages = self._poses_first(messages)
        # Poses, weather and camera info first, so that they are there when the data arrives.
        messages.sort(key=lambda m: (m.stamp_ns, self.topics[m.topic].type in _SENSOR_TYPES))
        if static != self._static and tree.fixed:
            self._static = static
            first_ns = min([slot.stamp_ns, *(message.stamp_ns for message in messages[:1])])
            write = partial(tf.static_message, tree, slot.stamp_ns)
            messages.insert(0, Message(topics.TF_STATIC, first_ns, write))
        info = self._info(schedule)
        if self._options.stack.wait_for:
            info = replace(
                info, transforms=fixed + tf.moving_samples(tree, _moments(schedule, info))
            )
        return Step(slot, info, messages)

    def _poses_first(self, messages: list[Message]) -> list[Message]:
        """A callback that waits for the pose after its image would keep that pose back."""
        sensors_ns = (m.stamp_ns for m in messages if self.topics[m.topic].type in _SENSOR_TYPES)
        first_ns = min(sensors_ns, default=2**63)
        return [
            replace(m, stamp_ns=first_ns) if m.topic == topics.TF and m.stamp_ns > first_ns else m
            for m in messages
        ]

    def _poses(
        self, schedule: Schedule, tree: Transforms, messages: list[Message]
    ) -> Iterator[Message]:
        """Yield the vehicle's pose at the stamp of each image and cloud."""
        stamps_ns = {m.stamp_ns for m in messages if self.topics[m.topic].type in _SENSOR_TYPES}
        for stamp_ns in sorted(stamps_ns):
            recorded_ns = stamp_ns - schedule.slot.shift_ns
            yield Message(
                topics.TF, stamp_ns, partial(tf.pose_message, tree, recorded_ns, stamp_ns)
            )
            for topic in self._odometry:
                yield Message(
                    topic, stamp_ns, partial(tf.odometry_message, tree, recorded_ns, stamp_ns)
                )

    def _info(self, schedule: Schedule) -> FrameInfo:
        slot, frame, routes = schedule.slot, schedule.frame, self.routes[schedule.slot.sequence]
        stamps_ns = {name: view.stamp_ns for name, view in frame.views.items()}
        stamps_ns |= {name: scan.stamp_ns for name, scan in frame.scans.items()}
        read = routes.sensors_on(self._subscribed)
        present = {name for name in read if slot.sequence.stamp_of(name, slot.index) is not None}
        return FrameInfo(
            frame,
            slot.stamp_ns,
            slot.until_ns,
            {
                name: Input(routes.home_topics.get(name, "-"), schedule.stamp_of(stamp_ns))
                for name, stamp_ns in stamps_ns.items()
            },
            routes.frame_ids,
            self.cameras(slot.sequence),
            schedule.stamp_of(slot.sequence.stamp_of(VEHICLE, slot.index) or frame.stamp_ns),
            reaches_stack=not read
            or bool(present - (set(slot.sequence.lidars) - frame.scans.keys())),
            shares_scan=not slot.sequence.moments(VEHICLE)[slot.index],
            first=slot.first,
        )


def _moments(schedule: Schedule, info: FrameInfo) -> dict[int, int]:
    """Return the stamps that a result may carry, each with the recorded time that it shows."""
    slot = schedule.slot
    if schedule.exact:
        return {
            slot.stamp_ns: slot.sequence.stamp_of(VEHICLE, slot.index) or schedule.frame.stamp_ns
        }
    last_ns = slot.until_ns - 1
    stamps_ns = {
        slot.stamp_ns,
        *info.input_stamps_ns,
        min(slot.stamp_ns + _CLOCK_SAMPLE_NS, last_ns),
        last_ns,
    }
    return {stamp_ns: stamp_ns - slot.shift_ns for stamp_ns in stamps_ns}
