"""The user's stack as a process group that never outlives the replay."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from mufora.errors import RunError

_HURRIED_S, _PATIENCE_S = 0.7, 5.0
# Ends the group when our end of the pipe closes, even if we are killed.
_WATCHDOG = 'trap "" INT; read -r _; kill -KILL 0'


class Stack:
    def __init__(self, command: str) -> None:
        self._command = command
        script = f'exec 3<&0 </dev/null; ({_WATCHDOG}) <&3 &>/dev/null & exec bash -c "$0" 3<&-'
        # `python` in the command is then the one that has our ROS.
        path = os.pathsep.join(
            [os.environ.get("PATH", ""), os.path.dirname(sys.executable)][
                :: -1 if sys.prefix != sys.base_prefix else 1
            ]
        )
        self._process = subprocess.Popen(
            ["bash", "-c", script, command],
            stdin=subprocess.PIPE,
            start_new_session=True,
            env=os.environ | {"PATH": path},
        )

    def require_alive(self) -> None:
        if (code := self._process.poll()) is not None:
            how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
            raise RunError(f"the stack {how}; run it by hand to see why: {self._command}")

    def stop(self, hurried: Callable[[], bool]) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGINT)
        start = time.monotonic()
        while self._process.poll() is None and time.monotonic() - start < (
            _HURRIED_S if hurried() else _PATIENCE_S
        ):
            time.sleep(0.01)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
