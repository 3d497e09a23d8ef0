"""Compile a model for this GPU and a source's image size now, in place of during a later run."""

import argparse

from mufora import options
from mufora.cli.options import add_options, options_from
from mufora.errors import InputError

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, options.SourceOptions, "model", "device")


def run(arguments: argparse.Namespace) -> int:
    from mufora.detect.detector import GPU_BATCH, Detector, pick_device
    from mufora.sources.opening import open_source

    chosen = options_from(arguments)
    sequence, device = open_source(chosen.source).sequences[0], chosen.detector.device
    views = sequence.frame(sequence.indices[0], only_images=True).views.values()
    if not views:
        raise InputError(
            f"{sequence.name}: its first frame has no image; choose another --sequence"
        )
    for model in chosen.detector.models:
        detector = Detector(model, device)
        for width, height in {view.size for view in views} if pick_device(device) != "cpu" else ():
            for batch in (1, max(GPU_BATCH // len(views), 1) * len(views)):
                print(f"compiling {model} for {batch} x {width}x{height}", flush=True)
                detector.compile(batch, height, width)
        print(f"{model} is ready on {detector.describe()['device']}")
    return 0
