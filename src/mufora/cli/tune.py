"""Compile a model for this GPU and a source's image size now, in place of during a later run."""

import argparse

from mufora import settings
from mufora.cli.options import add_settings, settings_from
from mufora.errors import InputError

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, settings.SOURCE, "model", "device")


def run(arguments: argparse.Namespace) -> int:
    from mufora.detect.detector import GPU_BATCH, Detector, pick_device
    from mufora.frames.frame import LEFT
    from mufora.sources.opening import open_source

    chosen = settings_from(arguments)
    sequence = open_source(chosen).sequences[0]
    image = sequence.frame(sequence.indices[0], [LEFT]).left
    if image is None:
        raise InputError(
            f"{chosen.source}: its first frame has no image; choose another --sequence"
        )
    for model in chosen.models:
        detector = Detector(model, chosen.device)
        for batch in (1, GPU_BATCH) if pick_device(chosen.device) != "cpu" else ():
            print(f"compiling {model} for {batch} x {image.shape[1]}x{image.shape[0]}", flush=True)
            detector.compile(batch, *image.shape[:2])
        print(f"{model} is ready on {detector.describe()['device']}")
    return 0
