"""What is on trial, and the weather that it gets."""

from collections.abc import Mapping
from dataclasses import replace

from mufora.detect.function import OwnDetector
from mufora.errors import InputError
from mufora.evaluate.levels import CLEAR, SCALES
from mufora.options import Options
from mufora.pipeline.variants import Variant, variants, weathers


def is_stack(options: Options) -> bool:
    return bool(options.stack.wait_for) and not options.detector.models


def require_one_subject(options: Options, own: Mapping[str, OwnDetector]) -> None:
    stack, count = options.stack, len(options.detector.models) + len(own)
    if stack.stack and not stack.wait_for:
        raise InputError("--stack: needs --wait-for, with the topic on which it answers")
    if stack.wait_for and not stack.stack:
        raise InputError("--wait-for: needs --stack, since each level starts the stack anew")
    if count + bool(stack.stack) != 1:
        raise InputError("--model: the search takes one model or one --stack; --baseline compares")
    if weathers(options.weather):
        raise InputError("the search chooses the weather; drop fog, rain, snow and leaves")
    if len(variants(options)) > 1:
        raise InputError("the search takes one --dehaze and one --tile; --baseline compares")
    if stack.stack and (options.cluster.workers or options.cluster.ray_address):
        raise InputError("--stack: runs in one ROS graph; drop --workers and --ray-address")
    if stack.realtime or options.player.loop:
        raise InputError("the search needs lockstep and an end; drop realtime and loop")


def variant_at(step: int, options: Options) -> Variant:
    remedies, scale = variants(options)[0], SCALES[options.limit.vary]
    return remedies if step == CLEAR else replace(remedies, **{scale.weather: scale.levels[step]})  # type: ignore[arg-type]
