"""Command-line options from the fields of `Settings`."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from mufora.settings import Settings, defaults


def add_settings(
    parser: argparse.ArgumentParser, *wanted: str, without: tuple[str, ...] = ()
) -> None:
    """`wanted` are groups or single options."""
    groups: dict[str, Any] = {}
    for option in fields(Settings):
        name, group, shape = option.name, option.metadata["group"], option.metadata["shape"]
        if not {name, group} & set(wanted) or name in without:
            continue
        default = defaults()[name]
        meaning = option.metadata["help"] + (
            "" if default in ("", "0", "0.0", "false") else f" (default: {default})"
        )
        place = groups[group] = groups.get(group) or parser.add_argument_group(group)
        common = {"default": argparse.SUPPRESS, "help": meaning}
        flag = f"--{name.replace('_', '-')}"
        if name == "source":
            place.add_argument(name, nargs="?", metavar=shape, **common)
        elif not shape:
            place.add_argument(
                flag,
                action=argparse.BooleanOptionalAction if default == "true" else "store_true",
                **common,
            )
        elif name in ("topics", "remap"):  # As `ros2 bag play` takes them.
            place.add_argument(flag, action="extend", nargs="+", metavar=shape[:-1], **common)
        else:
            place.add_argument(
                flag,
                action="append" if shape.endswith("…") else "store",
                metavar=shape.replace("…", ",..."),
                **common,
            )
    parser.add_argument(
        "--config",
        default="",
        metavar="YAML",
        help="options from a file, as in config/defaults.yaml",
    )


def given(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in defaults()}


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings.load(arguments.config, **given(arguments))


def checked(parse: Callable[[Any], Any]) -> Callable[[str], Any]:
    """Make one of `mufora.values` an argparse type that keeps its message."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert
