"""Passes or fails a stack against a scenario's requirements."""
