"""The `mufora` command. Each file has `add_arguments` and `run`, and imports its work lazily."""

import argparse
import signal
import sys
from importlib import import_module
from typing import NoReturn

import mufora
from mufora.errors import InputError, exit_now, explain
from mufora.heap import keep_freed_memory

COMMANDS = (
    "info",
    "limit",
    "replay",
    "benchmark",
    "check",
    "report",
    "convert",
    "calibrate",
    "tune",
    "finetune",
    "defog",
    "learn-fog",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mufora", description=mufora.__doc__)
    parser.add_argument("--version", action="version", version=mufora.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name.replace('-', '_')}")
        own = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            usage=f"mufora {name} {module.USAGE} [options]",
        )
        module.add_arguments(own)
        own.set_defaults(run=module.run)
    return parser


def _parsed() -> argparse.Namespace:
    """Pairs of class names may stand between spaces, since they cannot be taken for the source."""
    parser = build_parser()
    arguments, rest = parser.parse_known_args()
    if "class_names" in arguments and all("=" in word and word[0] != "-" for word in rest):
        arguments.class_names += rest
    elif rest:
        hint = "" if rest[0].startswith("-") else " (a list takes commas)"
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    return arguments


def main() -> int:
    # As Ctrl-C does, so that results are saved and half-written files removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_freed_memory()
    try:
        arguments = _parsed()
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        print("mufora: interrupted", file=sys.stderr, flush=True)
        exit_now(130)
    except BrokenPipeError:
        exit_now(128 + signal.SIGPIPE)
    except Exception as error:
        return explain(error)
