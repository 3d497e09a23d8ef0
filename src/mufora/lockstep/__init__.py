"""Feeds a stack so that its results depend on the data alone. No ROS, and no clock of its own."""
