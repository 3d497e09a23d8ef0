"""The messages of each frame, in the order in which they go out."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from functools import lru_cache

from mufora.errors import InputError
from mufora.frames import Frame
from mufora.frames.frame import LEFT, RIGHT
from mufora.messages import cdr, topics
from mufora.messages.ticket import Ticket
from mufora.messages.weather import RAIN, VISIBILITY
from mufora.pipeline.stages import Stages, ahead
from mufora.pipeline.variants import variants
from mufora.playback.due import INFO_OF, Due, Message
from mufora.playback.outlets import MERGED, Outlet, outlets
from mufora.playback.profile import Profile
from mufora.playback.static_tree import StaticTree
from mufora.playback.timeline import Cue, Timeline
from mufora.settings import Settings
from mufora.sources.sequence import EVERYTHING, Recorded, Sequence, Source


@dataclass(frozen=True)
class Step:
    cue: Cue
    ticket: Ticket
    messages: list[Message]


@dataclass(frozen=True)
class TopicType:
    type: str
    latched: bool = False
    definition: str = ""
    sensor: bool = False


class Script:
    def __init__(self, source: Source, settings: Settings, profiles: list[Profile]) -> None:
        chosen = variants(settings)
        changed = any(variant.changes_data for variant in chosen)
        if changed and settings.sync == "recorded":
            raise InputError(
                "--sync recorded: weather and remedies work on whole frames; use exact"
            )
        self.exact = settings.sync == "exact" or (
            settings.sync == "auto" and (changed or source.kind != "bag")
        )
        self.timeline = Timeline(
            source.sequences, chosen, settings.start_offset, settings.playback_duration
        )
        self._stages, self._tree = Stages(settings), StaticTree(profiles)
        self._adds_weather = any(variant.adds_weather for variant in chosen)
        self._results = set(settings.wait_for)
        lidars = sorted({lidar for sequence in source.sequences for lidar in sequence.lidars})
        # The last profile wins a shared name, so that a stack gets the format it asked for.
        self._outlets = {o.topic: o for profile in profiles for o in outlets(profile, lidars)}
        self._routes = lru_cache(maxsize=2)(self._route)
        self.topics = {
            topics.CONDITIONS: TopicType(cdr.DIAGNOSTICS),
            topics.TF_STATIC: TopicType(cdr.TRANSFORMS, latched=True),
        }
        for sequence in source.sequences:
            own, recorded = self._routes(sequence)
            sensors = {LEFT, RIGHT, MERGED, *lidars}
            self.topics |= {o.topic: TopicType(o.type, sensor=o.part in sensors) for o in own}
            for r in recorded:
                self.topics.setdefault(
                    r.topic,
                    TopicType(
                        r.type,
                        r.latched,
                        r.definition,
                        r.role not in (VISIBILITY, RAIN) and not r.latched,
                    ),
                )

    def _route(self, sequence: Sequence) -> tuple[list[Outlet], list[Recorded]]:
        """A bag's topic with an outlet's name serves in its place, if it is the same part."""
        recorded = []
        for topic in sequence.recorded:
            rival = self._outlets.get(topic.topic)
            same = rival and (rival.part, rival.type) == (
                INFO_OF.get(topic.role or "", topic.role),
                topic.type,
            )
            weather = topic.role in (VISIBILITY, RAIN)  # Ours carry added weather and logs too.
            if topic.topic not in self._results and (not rival or (same and not weather)):
                recorded.append(topic)
        taken = {topic.topic for topic in recorded}
        parts = {*sequence.streams, *([MERGED] if sequence.lidars else [])}
        # Without readings of ours, the names are free for the user's own sensors.
        known = sequence.frame_conditions or [sequence.conditions]
        if self._adds_weather or sequence.visibility or any(c.visibility_m for c in known):
            parts.add(VISIBILITY)
        if self._adds_weather or sequence.rain or any(c.rain_rate_mmh is not None for c in known):
            parts.add(RAIN)
        return [
            o for o in self._outlets.values() if o.topic not in taken and o.part in parts
        ], recorded

    def steps(self, cues: Iterable[Cue], read_ahead: int = 2) -> Generator[Step, None, None]:
        previous = None
        for cue, frame in (
            ahead(self._load, cues, 1, read_ahead) if read_ahead else map(self._load, cues)
        ):
            yield self._step(cue, frame, previous)
            previous = cue

    def _load(self, cue: Cue) -> tuple[Cue, Frame]:
        frame = cue.sequence.frame(cue.index, EVERYTHING)
        return cue, self._stages.apply(frame, [cue.variant], cue.sequence.progress(cue.index))[0]

    def _step(self, cue: Cue, frame: Frame, previous: Cue | None) -> Step:
        sequence, parts = cue.sequence, frame.parts()
        own, recorded = self._routes(sequence)
        follows = previous is not None and not cue.first and previous.index == cue.index - 1
        due = Due(cue, frame, parts, self.exact, follows)
        messages = [m for outlet in own for m in due.outlet(outlet)]
        for topic in recorded:
            if topic.topic != topics.TF_STATIC:
                messages += due.recorded(topic)
        # Weather and camera info first, so that they are there when the image arrives.
        messages.sort(
            key=lambda m: (
                m.stamp_ns,
                self.topics[m.topic].type in (cdr.IMAGE, cdr.COMPRESSED_IMAGE),
            )
        )
        if transforms := self._tree.update(sequence, cue.index, frame.calibration, cue.stamp_ns):
            first_ns = min(cue.stamp_ns, messages[0].stamp_ns) if messages else cue.stamp_ns
            messages.insert(0, Message(topics.TF_STATIC, first_ns, lambda: transforms))
        ticket = Ticket(
            frame.with_parts({}),
            cue.stamp_ns,
            cue.until_ns,
            {name: due.stamp_of(name) for name in parts},
            frame.size,
            first=cue.first,
            stamped=sequence.stamped,
        )
        return Step(cue, ticket, messages)
