"""Between our types and serialized ROS 2 messages. Nodes and bags share this; it needs no ROS."""
