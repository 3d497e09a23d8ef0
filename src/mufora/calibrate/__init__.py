"""Fits a sensor model to clear and weathered recordings of one scene."""
