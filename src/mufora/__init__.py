"""Tells at what visibility, rain rate and distance a perception stack stops seeing."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = ["benchmark"]

if TYPE_CHECKING:
    from mufora.api import benchmark
else:

    def __getattr__(name: str) -> object:
        """Import on first use, so that commands and nodes start quickly."""
        if name != "benchmark":
            raise AttributeError(name)
        return import_module("mufora.api").benchmark
