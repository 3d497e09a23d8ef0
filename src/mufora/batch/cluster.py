"""Work on Ray. Workers score shards of frames, and the driver writes them in order."""

import os
from collections import deque
from collections.abc import Callable, Generator
from functools import cached_property
from typing import Any, Protocol

from mufora.detect.detector import GPU_BATCH
from mufora.errors import InputError, RunError
from mufora.evaluate.rows import Rows
from mufora.options import Options

RESTARTS = 3


class Workers(Protocol):
    def describe(self) -> dict[str, Any]: ...

    def rows(self, items: list[Any]) -> Generator[Rows, None, None]: ...


class Worker:
    def __init__(self, start: Callable[[], Workers], folder: str) -> None:
        if os.path.isdir(folder):
            os.chdir(folder)  # For relative paths.
        self._start = start

    @cached_property
    def _own(self) -> Workers:
        return self._start()

    def describe(self) -> dict[str, Any]:
        return self._own.describe()

    def rows(self, items: list[Any]) -> list[Rows]:
        return list(self._own.rows(items))


def is_wanted(options: Options) -> bool:
    return bool(options.cluster.workers or options.cluster.ray_address)


class Cluster:
    def __init__(self, options: Options, start: Callable[[], Workers]) -> None:
        """Each worker calls `start` once."""
        if options.output.video:
            raise InputError(
                "--video: needs the frames in one process; drop --workers and --ray-address"
            )
        local = options.cluster.ray_address in ("", "local")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if local:
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Loopback only, on Linux too.
        try:
            import ray
        except ModuleNotFoundError as error:
            raise InputError(
                "--workers: Ray is not installed; install mufora's `ray` extra"
            ) from error
        self._ray: Any = ray
        alone: dict[str, Any] = {
            "include_dashboard": False,
            "object_store_memory": 2**28,
        }
        try:
            ray.init(
                options.cluster.ray_address or "local",
                logging_level="error",
                log_to_driver=False,
                **(alone if local else {}),
            )
        except (ConnectionError, ValueError) as error:
            raise InputError(
                f"--ray-address {options.cluster.ray_address}: no cluster there; check it"
            ) from error
        resources = self._ray.cluster_resources()
        gpus = 0 if options.detector.device == "cpu" else int(resources.get("GPU", 0))
        count = options.cluster.workers or gpus or sum(node["Alive"] for node in self._ray.nodes())
        self._shard = 8 * GPU_BATCH if gpus else 4
        share = 1 / -(-count // gpus) if gpus else 0
        actor = self._ray.remote(
            num_cpus=0,
            num_gpus=share,
            max_restarts=RESTARTS,
            max_task_retries=RESTARTS,
            scheduling_strategy="SPREAD",
        )(Worker)
        self._workers = [actor.remote(start, os.getcwd()) for _ in range(count)]

    def _result(self, pending: Any) -> Any:
        try:
            return self._ray.get(pending)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            raise RunError("a Ray worker keeps dying; the same command resumes the run") from error

    def describe(self) -> dict[str, Any]:
        return dict(self._result(self._workers[0].describe.remote()))

    def rows(self, items: list[Any]) -> Generator[Rows, None, None]:
        waiting: deque[Any] = deque()
        for number, start in enumerate(range(0, len(items), self._shard)):
            worker = self._workers[number % len(self._workers)]
            waiting.append(worker.rows.remote(items[start : start + self._shard]))
            if len(waiting) > 3 * len(self._workers):
                yield from self._result(waiting.popleft())
        while waiting:
            yield from self._result(waiting.popleft())

    def close(self) -> None:
        self._ray.shutdown()
