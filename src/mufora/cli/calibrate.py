"""Fit a sensor model to clear and weathered recordings of one scene."""

import argparse
from pathlib import Path

from mufora import options
from mufora.cli.options import add_options, options_from
from mufora.progress import warn

USAGE = "CLEAR [WEATHER…] --out FILE"
_UNITS = {"camera": "grey levels", "lidar": "of the scene"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, options.SourceOptions, "depth_model")
    parser.add_argument(
        "weathered",
        nargs="*",
        metavar="WEATHER",
        help="the same scene with a measured visibility or rain rate, unless CLEAR holds that too",
    )
    parser.add_argument("--out", dest="file", type=Path, required=True, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    from mufora.calibrate.run import calibrate

    model, notes = calibrate(options_from(arguments), arguments.weathered, arguments.file)
    warn(notes)
    for name, unit in _UNITS.items():
        if fit := model.fit.get(name):
            part = getattr(model, name)
            band = " Its visibility holds within {:.3g} to {:.3g} times.".format(
                *part.visibility_error
            )
            print(
                f"{name}: on {fit['levels']} levels of fog left out of the fit, the error "
                f"is {fit['error']:.3g} {unit}, and the default's {fit['default_error']:.3g}."
                + (band if part.calibrated else "")
            )
    if "lidar_in_rain" in model.fit:
        print("lidar: its clutter and wet road in rain are fitted too, with no level left out.")
    print(f"Use it with --sensor-model {arguments.file}")
    return 0
