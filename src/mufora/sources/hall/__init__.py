"""A virtual test hall seen through MuFoRa's rig, with exact depth and labels."""

from mufora.sources.hall.recordings import open_hall

__all__ = ["open_hall"]
