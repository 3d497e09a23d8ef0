"""Which cameras are scored, and the frames that follow from that."""

from collections.abc import Collection
from dataclasses import replace

from mufora.errors import InputError
from mufora.options import RigOptions
from mufora.sources.pairing import group_frames, scan_frames
from mufora.sources.sequence import Sequence, Source


def usual_cameras(sequence: Sequence) -> tuple[str, ...]:
    """Return all but copies and a stereo pair's right half, the one that looks ahead first."""
    rig, stamp_ns = sequence.first_rig, int(sequence.stamps_ns[len(sequence.stamps_ns) // 2])
    rights = {pair.right for pair in rig.stereo.values()}

    def backwards(name: str) -> float:
        placed = rig.base_from_camera(name, stamp_ns, stamp_ns)
        return 0.0 if placed is None else -round(float(placed[0, 2]), 1)

    names = [n for n in sequence.images if n not in rights and rig.camera(n).copy_of is None]
    return tuple(sorted(names, key=backwards))


def framed_by(sequence: Sequence, cameras: tuple[str, ...]) -> Sequence:
    """Score these cameras. Their images make the frames, or without any the LiDARs' scans."""
    sequence = replace(sequence, scored=cameras)
    if sequence.names or sequence.frame_conditions:  # The source has frames of its own.
        return sequence
    if cameras:
        stamps_ns, pairs = group_frames({name: sequence.images[name].stamps_ns for name in cameras})
        return replace(sequence, stamps_ns=stamps_ns, stated_pairs=pairs)
    return framed_by_scans(sequence, sequence.lidars) if sequence.lidars else sequence


def framed_by_scans(sequence: Sequence, lidars: list[str]) -> Sequence:
    stamps_ns = scan_frames(sequence.clouds[name].stamps_ns for name in lidars)
    return replace(sequence, stamps_ns=stamps_ns, stated_pairs={}, by_scans=True, chosen=None)


def chosen_cameras(sequence: Sequence, options: RigOptions) -> tuple[str, ...] | None:
    """Return those that the user asks for, or None if they leave it to us."""
    if not (options.cameras or (options.left_topic and sequence.recorded)):
        return None
    named = (_named(sequence, entry) for entry in options.cameras or [options.left_topic])
    return tuple(dict.fromkeys(filter(None, named)))


def with_cameras(source: Source, options: RigOptions) -> Source:
    if options.cameras and options.left_topic:
        raise InputError("--cameras: chooses the cameras, as --left-topic does; give one of them")
    wanted = options.cameras or [options.left_topic]
    without = [entry.lower() for entry in wanted] == ["none"]
    sequences, problems = [], list(source.problems)
    for sequence in source.sequences:
        cameras = chosen_cameras(sequence, options)
        if cameras is None:
            return source
        if cameras or without:
            sequences.append(framed_by(sequence, cameras))
        else:
            problems.append(f"{sequence.name}: left out, since it has none of the chosen cameras")
    for entry in () if without else wanted:
        if not any(_named(sequence, entry) for sequence in source.sequences):
            names = dict.fromkeys(name for s in source.sequences for name in s.images)
            option = "--cameras" if options.cameras else "--left-topic"
            raise InputError(
                f"{option} {entry}: no such camera; the source has {', '.join(names) or 'none'}"
            )
    return replace(source, sequences=sequences, problems=problems)


def _named(sequence: Sequence, entry: str) -> str | None:
    topic = "/" + entry.lstrip("/")
    by_name = (name for name in sequence.images if name.lower() == entry.lower())
    for topics in ([topic], [f"{topic}/compressed"]):
        if found := [name for name, stream in sequence.images.items() if stream.topic in topics]:
            return found[0]
    return next(by_name, None)


def require_cameras(source: Source) -> None:
    for sequence in source.sequences:
        if not sequence.scored:
            raise InputError(
                f"{sequence.name}: has no camera images to detect in; use --model none"
            )


def unscored_cameras(source: Source, scored: Collection[str] | None = None) -> list[str]:
    """Return a note on the cameras that are left out, other than stereo partners and copies."""
    left_out: dict[str, None] = {}
    for sequence in source.sequences:
        if len(sequence.images) > 1:
            covered = sequence.first_rig.companions(
                sequence.scored if scored is None else list(scored)
            )
            left_out |= {name: None for name in usual_cameras(sequence) if name not in covered}
    return [f"These cameras were not scored: {', '.join(left_out)}."] if left_out else []
