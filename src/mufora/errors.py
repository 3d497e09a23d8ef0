"""Errors that end a command with one line."""

import atexit
import errno
import os
import sys
import traceback
from contextlib import ExitStack, suppress
from typing import NoReturn

at_exit = ExitStack()
"""What must be cleaned up however the process ends, also through `exit_now`."""
atexit.register(at_exit.close)


class InputError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""

    exit_code = 2


class RunError(Exception):
    """A run that could not go on, though its input was sound."""

    exit_code = 1


class SetupError(RunError):
    """Something is missing that every frame needs, so skipping the frame would not help."""

    exit_code = 2


class ReportedError(RunError):
    """Another process has failed, and has said why."""

    def __init__(self, exit_code: int) -> None:
        super().__init__(f"the replay ended with exit code {exit_code}; see above why")
        self.exit_code = exit_code


def explain(error: Exception) -> int:
    """Print what went wrong and return the exit code. Only a bug gets a traceback."""
    if isinstance(error, InputError | RunError):
        line, code = str(error), error.exit_code
    elif isinstance(error, OSError) and error.strerror:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "check the path and its rights"
        if full:
            remedy = "free some space; a run folder keeps its finished frames"
        line, code = (
            f"{error.filename or 'the output'}: {error.strerror.lower()}; {remedy}",
            1 if full else 2,
        )
    else:
        traceback.print_exception(error)
        return 1
    print(f"mufora: {' '.join(line.splitlines())}", file=sys.stderr, flush=True)
    return code


def exit_now(code: int) -> NoReturn:
    """Clean up and end, without waiting for a thread that is in a long inference."""
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    at_exit.close()
    os._exit(code)


def finish(text: str, code: int) -> int:
    """Print a verdict and return its exit code, which stands whether or not anyone reads it."""
    try:
        print(text, end="\n" if text else "", flush=True)
    except BrokenPipeError:
        exit_now(code)
    return code
