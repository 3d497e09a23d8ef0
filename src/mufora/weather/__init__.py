"""Fog, rain and snow for camera and LiDAR."""
