"""The nodes and the graph that they form. Nothing else imports rclpy."""
