"""Detectors: images in, boxes in source pixels out."""
