"""Runs a command, and ends all its descendants once it exits or our input closes.

It is run as a file, with nothing but the standard library, so that it starts at once.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):  # The name, in brackets, may hold any text.
            if int(file.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(file.parent.name))
    return found


def _copy(pipe: int, log: str) -> None:
    with open(log, "ab", buffering=0) as file:
        while text := os.read(pipe, 65536):
            for target in (file.fileno(), sys.stderr.fileno()):
                with suppress(OSError):  # A full disk or a closed pipe must not block the stack.
                    os.write(target, text)


def keep(command: str, log: str) -> int:
    """Return the exit code as a shell gives it. The output also goes to the end of `log`."""
    # Orphans then become our children, also those that have left the process group.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # They are meant for the command.
    process = subprocess.Popen(
        ["bash", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert process.stdout is not None
    copier = threading.Thread(target=_copy, args=(process.stdout.fileno(), log), daemon=True)
    copier.start()
    while process.poll() is None and not select.select([0], [], [], 0.02)[0]:
        pass
    process.kill()
    code = process.wait()
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    copier.join(1)
    return 128 - code if code < 0 else code


if __name__ == "__main__":
    sys.exit(keep(*sys.argv[1:]))
