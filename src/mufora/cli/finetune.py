"""Fine-tune a detector on a labelled source mixed with synthetic weather. It resumes."""

import argparse

from mufora import options, values
from mufora.cli.options import add_options, checked, options_from

USAGE = "SOURCE"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        options.SourceOptions,
        options.WeatherOptions,
        "model",
        "device",
        "out",
    )
    own, share, count = (
        parser.add_argument_group("training"),
        checked(values.number(0, 1)),
        checked(values.number(1, kind=int)),
    )
    own.add_argument(
        "--mix",
        choices=("add", "replace"),
        default="add",
        help="whether a frame with weather joins its clear one or takes its place (default: add)",
    )
    own.add_argument(
        "--share",
        type=share,
        help="of the frames that get weather (default: 1 to add, 0.5 to replace)",
    )
    own.add_argument(
        "--holdout",
        type=share,
        default=0.2,
        help="the share of scenes to validate on (default: 0.2)",
    )
    own.add_argument("--epochs", type=count, default=10, help="(default: 10)")
    own.add_argument("--batch", type=count, default=4, help="(default: 4)")
    own.add_argument(
        "--size",
        type=checked(values.number(64, 4096, int)),
        default=0,
        help="of the network's input, in pixels; by default the model's own",
    )
    own.add_argument(
        "--learning-rate", type=share, default=0.0, help="by default one that suits the model"
    )


def run(arguments: argparse.Namespace) -> int:
    from mufora.learn.finetune import finetune
    from mufora.learn.job import Schedule
    from mufora.learn.training_set import Mix

    replacing = arguments.mix == "replace"
    share = (0.5 if replacing else 1.0) if arguments.share is None else arguments.share
    schedule = Schedule(arguments.epochs, arguments.batch, arguments.size, arguments.learning_rate)
    folder = finetune(options_from(arguments), Mix(arguments.holdout, share, replacing), schedule)
    print(f"Use it with --model {folder}")
    return 0
