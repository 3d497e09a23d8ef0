"""ROS 1 and ROS 2 bags as a source. Each file is indexed once, then read in any order."""
