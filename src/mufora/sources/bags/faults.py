"""What in a bag goes untested or unranged, in words."""

from collections.abc import Iterator

import numpy as np

from mufora.frames.transforms import BASE
from mufora.sources.pairing import NONE, period_ns
from mufora.sources.sequence import Sequence

_NOTICEABLE_OFFSET_NS = 15_000_000
_LEAST_SILENCE_NS = 10**9


def faults(sequence: Sequence) -> Iterator[str]:
    """Yield what keeps data from being scored or ranged."""
    rig = sequence.first_rig
    yield from _silences(sequence)
    for name in sequence.scored or sequence.lidars[:1]:
        stream = sequence.stream(name)
        if repeats := len(stream.stamps_ns) - len(np.unique(stream.stamps_ns)):
            yield f"messages of {stream.topic} that repeat a stamp are left out: {repeats}"
    for name in sequence.scored if sequence.lidars else ():
        camera, topic = rig.camera(name), sequence.images[name].topic
        if camera.lens is None:
            yield f"no usable camera info, so {topic} gets no ranges"
        elif not rig.transforms.joined(BASE, camera.frame_id):
            yield f"no transform from {camera.frame_id}, so {topic} gets no ranges"
    for name in sequence.lidars if sequence.scored else ():
        stream, pairs = sequence.clouds[name], sequence.pairs[name]
        offsets_ns = np.abs(stream.stamps_ns[pairs] - sequence.stamps_ns)[pairs != NONE]
        if not rig.transforms.joined(BASE, rig.lidars[name]):
            yield f"no transform from {rig.lidars[name]}, so {stream.topic} is not fused"
        elif not len(offsets_ns):
            yield f"no scan of {stream.topic} is near an image in time, so it is not fused"
        elif not rig.transforms.tracks and np.median(offsets_ns) > _NOTICEABLE_OFFSET_NS:
            yield (
                f"the scans of {stream.topic} are {np.median(offsets_ns) / 1e6:.0f} ms off the "
                "images, and no /tf or odometry tells how the vehicle moves; ranges hold only "
                "if it stands still"
            )


def _silences(sequence: Sequence) -> Iterator[str]:
    streams = [sequence.stream(name) for name in (*sequence.scored, *sequence.lidars)]
    ends_ns = [stream.stamps_ns[end] for stream in streams for end in (0, -1)]
    for stream in streams:
        gaps_ns = np.diff([min(ends_ns), *stream.stamps_ns, max(ends_ns)])
        usual_ns = max(3 * period_ns(stream.stamps_ns, 0), _LEAST_SILENCE_NS)
        if silent_ns := gaps_ns[gaps_ns > usual_ns].sum():
            yield (
                f"{stream.topic} is silent for {silent_ns / 1e9:.1f} s of {gaps_ns.sum() / 1e9:.1f}"
                " s, so it is not tested then"
            )
