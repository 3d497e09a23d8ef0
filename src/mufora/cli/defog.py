"""Fit a radiance field of the clear scene to foggy views, and estimate the fog's density."""

import argparse

from mufora import options, values
from mufora.cli.options import add_options, checked, options_from

USAGE = "[SOURCE]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, options.SourceOptions, "fog", "sensor_model", "seed", "device", "out")
    own = parser.add_argument_group("fitting")
    own.add_argument(
        "--steps", type=checked(values.number(1, kind=int)), default=2000, help="(default: 2000)"
    )
    own.add_argument(
        "--start-visibility",
        type=checked(values.number(1)),
        default=50.0,
        metavar="METRES",
        help="the first guess (default: 50)",
    )
    own.add_argument(
        "--clear",
        default="auto",
        metavar="GLOB",
        help="for a fixed viewpoint: the same scene without fog, or none (default: auto)",
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.learn.defog import Fitting, defog

    folder, info = defog(
        options_from(arguments),
        Fitting(arguments.steps, arguments.start_visibility, arguments.clear),
    )
    if info["beta_per_m"]:
        print(
            f"beta {info['beta_per_m']:.4f} per m, so visibility {info['visibility_m']:.1f} m, "
            f"estimated from the {info['beta_from']}"
        )
    else:
        print("One viewpoint cannot identify beta, so the measured visibility was used.")
    if info["measured_visibility_m"]:
        print(
            f"{'set' if info['synthetic'] else 'measured'} visibility "
            f"{info['measured_visibility_m']:.1f} m"
        )
    if info["psnr_db"]:
        print(
            f"held-out views: {info['psnr_db']:.1f} dB, "
            f"against {info['dark_channel_psnr_db']:.1f} dB for the dark channel prior"
        )
    print(f"Views and depth: {folder}")
    return 0
