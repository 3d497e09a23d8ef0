"""A source as an ordered stream of messages, for the replay node and for bags. Needs no ROS."""
