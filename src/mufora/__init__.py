"""Tells at what visibility, rain rate and distance a perception stack stops seeing."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = ["benchmark", "limit"]

if TYPE_CHECKING:
    from mufora.api import benchmark, limit
else:

    def __getattr__(name: str) -> object:
        """Import on first use, so that commands and nodes start quickly."""
        if name not in __all__:
            raise AttributeError(name)
        return getattr(import_module("mufora.api"), name)
