"""Gives 2D detections a range and a 3D box from LiDAR, or failing that from stereo."""
