"""Learn a fog model from unpaired clear and foggy images. It resumes."""

import argparse

from mufora import values
from mufora.cli.options import add_options, checked, options_from

USAGE = "CLEAR FOGGY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    count = checked(values.number(1, kind=int))
    parser.add_argument("source", metavar="CLEAR", help="a source of clear images")
    parser.add_argument("foggy", metavar="FOGGY", help="a source of foggy images")
    parser.add_argument(
        "--base",
        default="stabilityai/sd-turbo",
        help="a one-step Stable Diffusion, or scratch for a small model (default: %(default)s)",
    )
    parser.add_argument("--steps", type=count, default=2000, help="(default: 2000)")
    parser.add_argument("--batch", type=count, default=2, help="(default: 2)")
    parser.add_argument(
        "--size",
        type=int,
        choices=range(128, 1025, 128),
        metavar="PIXELS",
        help="the working width, a multiple of 128 (default: 512, or 128 from scratch)",
    )
    add_options(parser, "sequence", "frames", "seed", "device", "out")


def run(arguments: argparse.Namespace) -> int:
    from mufora.learn.fog_gan import Training, learn_fog

    size = arguments.size or (128 if arguments.base == "scratch" else 512)
    training = Training(arguments.foggy, arguments.base, arguments.steps, size, arguments.batch)
    print(f"Use it with --fog {learn_fog(options_from(arguments), training)[0]}")
    return 0
