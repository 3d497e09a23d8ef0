"""Whether a stack's threads are at work, as Linux shows it. A ping cannot see a worker thread."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from mufora.ros.graph import PARENT_VARIABLE

_WORK_NS, _HIDDEN_WORK_NS = 2_000_000, 50_000_000
"""More CPU time after the last ping than its reply takes, and than a thread pool spins."""
_RESTLESS_SHARE = 0.8
_SLEEP = re.compile(rb"nanosleep")
_WAIT = re.compile(rb"nanosleep|poll_schedule|do_select|do_(sys_)?poll|wait_woken|sk_wait|stream_")
"""Where in the kernel a thread waits for time or for another process."""
_LIBRARY = re.compile(rb"dds\.|recv|tev$|gc$|dq\.|cuda")
"""The threads of DDS and of CUDA, which wake by themselves and do none of the work."""
_RUNNING, _ASLEEP, _SLEEPING, _WAITING = range(4)

Thread = tuple[int, str]
"""Its process, and its id."""


class StackThreads:
    def __init__(self) -> None:
        self.doubt, self.all_seen = "", False
        self._names: dict[int, str] = {}
        self._with_ros: set[int] = set()
        self._restless: set[int] = set()
        self._launchers: set[int] = set()
        self._usual: dict[Thread, set[int]] = {}
        self._periodic: set[Thread] = set()
        self._runs: dict[Thread, int] = {}
        self._helpers: set[Thread] = set()
        self._samples: Counter[int | None] = Counter()
        self._cpu_ns: dict[int, int] = {}
        self._rested, self._waited = False, 0

    def find(self, root: int | None) -> None:
        """Watch the descendants of a process, or else of the ROS processes in this domain."""
        self._names, self._with_ros, self._usual, self._samples = {}, set(), {}, Counter()
        for process in _stack_processes(root):
            with suppress(psutil.Error):
                self._names[process.pid] = _name(process)
                if _has_ros(process):
                    self._with_ros.add(process.pid)
                if "launch" in process.cmdline()[1:3]:
                    self._launchers.add(process.pid)
        self._runs = self._run_counts()

    def sample_rest(self) -> None:
        """Learn how the threads look while the stack has nothing to do."""
        self._samples[None] += 1
        for pid in self._names:
            before_ns, states = _cpu_ns(pid), dict(_states(pid))
            self._samples[pid] += _RUNNING in states.values() or _cpu_ns(pid) != before_ns
            for thread, state in states.items():
                self._usual.setdefault(thread, set()).add(state)

    def start(self) -> None:
        """End the learning, before the first message."""
        self._periodic, self._runs = set(self._woken()), self._run_counts()
        # Under load, any thread that wakes may be found waiting for a core.
        always = _RESTLESS_SHARE * self._samples[None]
        self._restless = {pid for pid in self._names if self._samples[pid] > always}
        if self._restless:
            self.doubt = f"{self._names[min(self._restless)]} never comes to rest"
        elif not self._with_ros:
            self.doubt = "the stack's processes cannot be seen from here"

    def mark(self) -> None:
        self._cpu_ns, self._rested, self._waited = self._cpu_times_ns(), False, 0

    def at_rest(self) -> bool:
        if not self._rested:
            # A thread that ran during the scan may have woken one that was scanned before it.
            before_ns = self._cpu_times_ns()
            self._rested = not any(self._busy()) and self._cpu_times_ns() == before_ns
        return self._rested

    def worked_since_mark(self) -> bool:
        now_ns = self._cpu_times_ns()
        spent_ns = {pid: now_ns[pid] - self._cpu_ns.get(pid, 0) for pid in now_ns}
        busiest = max(spent_ns, key=spent_ns.__getitem__, default=0)
        if self._waited or spent_ns.get(busiest, 0) > _HIDDEN_WORK_NS:
            self._hides_work(self._waited or busiest)
        return bool(self._waited) or spent_ns.get(busiest, 0) > _WORK_NS

    def ignore_busy(self) -> None:
        self._restless |= {pid for pid, _ in self._busy()} or self._names.keys()
        self._waited = 0
        self.doubt = f"{self._names[min(self._restless)]} never comes to rest"

    def start_listening(self) -> None:
        self._helpers, self._runs = self._woken().keys() - self._periodic, self._run_counts()

    def stop_listening(self) -> None:
        """A thread that the data woke, and that wakes again by itself, was still at work."""
        for thread, count in self._woken().items():
            if count > 1 and thread[0] in self._with_ros - self._launchers:
                self.doubt = f"{self._names[thread[0]]} wakes by itself, as on a wall timer"
            if thread in self._helpers:
                self._hides_work(thread[0])
        main_threads = {(pid, str(pid)) for pid in self._with_ros}
        self.all_seen = not self.doubt and self._helpers <= main_threads

    def _hides_work(self, pid: int) -> None:
        self.doubt = f"{self._names[pid]} works in a thread outside its callbacks"

    def _cpu_times_ns(self) -> dict[int, int]:
        return {pid: _cpu_ns(pid) for pid in self._names.keys() - self._restless}

    def _busy(self) -> Iterator[Thread]:
        for pid in self._names.keys() - self._restless:
            for thread, state in _states(pid):
                # A new thread that waits for another process may do so for ever.
                usual = self._usual.get(thread, {_WAITING})
                if state == _RUNNING:
                    yield thread
                elif state != _ASLEEP and state not in usual:
                    self._waited = pid
                    yield thread

    def _run_counts(self) -> dict[Thread, int]:
        counts = {}
        for pid in self._names:
            for tid in _thread_ids(pid):
                folder = f"/proc/{pid}/task/{tid}"
                if (fields := _read(f"{folder}/schedstat").split()) and not _LIBRARY.match(
                    _read(f"{folder}/comm")
                ):
                    counts[pid, tid] = int(fields[2])
        return counts

    def _woken(self) -> dict[Thread, int]:
        """Return how often each thread has run since `_runs`. One that has ended ran too."""
        now = self._run_counts()
        counts = {t: now.get(t, 0) - self._runs.get(t, 0) for t in now.keys() | self._runs.keys()}
        return {thread: count for thread, count in counts.items() if count}


def _stack_processes(root: int | None) -> set[psutil.Process]:
    def is_ours(process: psutil.Process) -> bool:
        return process.pid in (os.getpid(), os.getppid()) or PARENT_VARIABLE in process.environ()

    found: set[psutil.Process] = set()
    if root:
        with suppress(psutil.Error):
            found.update(psutil.Process(root).children(recursive=True))
        return found
    domain = int(os.environ.get("ROS_DOMAIN_ID") or 0)
    for process in filter(_has_ros, psutil.process_iter()):
        with suppress(psutil.Error, ValueError):
            if int(process.environ().get("ROS_DOMAIN_ID") or 0) == domain and not is_ours(process):
                found.update(p for p in (process, *process.children(True)) if not is_ours(p))
    return found


def _has_ros(process: psutil.Process) -> bool:
    with suppress(OSError):
        return b"/librcl" in Path(f"/proc/{process.pid}/maps").read_bytes()
    return False


def _name(process: psutil.Process) -> str:
    scripts = (Path(word).name for word in process.cmdline()[1:2] if Path(word).suffix == ".py")
    return next(scripts, process.name())


def _cpu_ns(pid: int) -> int:
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # As clock_getcpuclockid makes it.
    except OSError:
        return 0


def _thread_ids(pid: int) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []


def _read(path: str) -> bytes:
    """Empty for a thread that has ended. `open` would take three times as long."""
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(file, 64)
    except OSError:
        return b""
    finally:
        os.close(file)


def _states(pid: int) -> Iterator[tuple[Thread, int]]:
    for tid in _thread_ids(pid):
        folder = f"/proc/{pid}/task/{tid}"
        name, _, rest = _read(f"{folder}/stat").partition(b"(")[2].rpartition(b") ")
        place = b"" if _LIBRARY.match(name) else _read(f"{folder}/wchan")
        if rest[:1] in (b"R", b"D"):
            yield (pid, tid), _RUNNING
        elif _WAIT.search(place):
            yield (pid, tid), _SLEEPING if _SLEEP.search(place) else _WAITING
        else:
            yield (pid, tid), _ASLEEP
