"""The user's stack, of which no process outlives the replay, even if that is killed."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mufora.errors import RunError
from mufora.ros import keeper

_HURRIED_S, _PATIENCE_S = 0.7, 5.0


class Stack:
    def __init__(self, command: str, log: Path) -> None:
        self._log = log
        folders = [os.environ.get("PATH", ""), os.path.dirname(sys.executable)]
        if sys.prefix != sys.base_prefix:  # `python` in the command is then the one with our ROS.
            folders.reverse()
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__, command, log],
            stdin=subprocess.PIPE,
            start_new_session=True,
            env={"PYTHONUNBUFFERED": "1", **os.environ, "PATH": os.pathsep.join(folders)},
        )
        self.pid = self._keeper.pid

    def require_alive(self) -> None:
        if (code := self._keeper.poll()) is not None:
            by_signal = 128 < code < 128 + signal.NSIG
            how = f"was ended by signal {code - 128}" if by_signal else f"exited with code {code}"
            raise RunError(f"the stack {how}; {self._log} holds its output")

    def stop(self, hurried: Callable[[], bool]) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._keeper.pid, signal.SIGINT)
        start = time.monotonic()
        while self._keeper.poll() is None:
            if time.monotonic() - start > (_HURRIED_S if hurried() else _PATIENCE_S):
                break
            time.sleep(0.01)
        self._keeper.communicate()
