"""A report's libraries take seconds to load, which a process can spend while it waits."""

from importlib import import_module

_SLOW = ("mufora.report.build", "mufora.evaluate.coco_loops", "matplotlib.backends.backend_pdf")


def preload_report() -> None:
    for name in _SLOW:
        import_module(name)
