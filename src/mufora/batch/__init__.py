"""Runs the stages without ROS, in batches."""
