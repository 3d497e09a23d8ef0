"""Command-line options from the groups in `mufora.options`."""

import argparse
from collections.abc import Callable
from typing import Any

from mufora.options import Group, Options, as_text

_SEVERAL_WORDS = ("topics", "remap", "cameras")
"""They take values between spaces too, as `ros2 bag play` does."""


def add_options(parser: argparse.ArgumentParser, *wanted: type[Group] | str) -> None:
    """`wanted` are groups or the names of single options."""
    names = {n for entry in wanted for n in ([entry] if isinstance(entry, str) else entry.names())}
    sections: dict[type[Group], Any] = {}
    for group, option in Options.options():
        name, shape, meaning = option.name, option.metadata["shape"], option.metadata["help"]
        if name not in names:
            continue
        if option.default and shape:
            meaning += f" (default: {as_text(option.default)})"
        if group not in sections:
            sections[group] = parser.add_argument_group(group.TITLE)
        flag, style = f"--{name.replace('_', '-')}", dict[str, Any]()
        if name == "source":
            flag, style = name, {"nargs": "?", "metavar": shape}
        elif not shape:
            style = {"action": argparse.BooleanOptionalAction if option.default else "store_true"}
        elif name in _SEVERAL_WORDS:
            style = {"action": "extend", "nargs": "+", "metavar": shape[:-1]}
        else:
            action = "append" if shape.endswith("…") else "store"
            style = {"action": action, "metavar": shape.replace("…", ",...")}
        sections[group].add_argument(flag, default=argparse.SUPPRESS, help=meaning, **style)
    parser.add_argument(
        "--config",
        default="",
        metavar="YAML",
        help="options from a file, as in config/defaults.yaml",
    )


def given(arguments: argparse.Namespace) -> dict[str, Any]:
    names = Options.names()
    return {name: value for name, value in vars(arguments).items() if name in names}


def options_from(arguments: argparse.Namespace) -> Options:
    return Options.load(arguments.config, **given(arguments))


def checked(parse: Callable[[Any], Any]) -> Callable[[str], Any]:
    """Make one of `mufora.values` an argparse type that keeps its message."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert
