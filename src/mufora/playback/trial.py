"""Which of a bag's topics a stack on trial gets: what a vehicle gives it, and no more."""

import re

from mufora.messages import cdr
from mufora.messages.sensor_kinds import is_radar
from mufora.sources.stream import Recorded, Role

_VEHICLE_STATE = re.compile(
    r"tf2_msgs/|nav_msgs/msg/Odometry|sensor_msgs/msg/(Imu|NavSatFix|JointState|MagneticField)|"
    r"geometry_msgs/msg/(Twist|Accel|Vector3|Quaternion|Transform|Pose(Stamped|WithCov))|"
    r"\w*(vehicle|can|ackermann|gps|gnss|nmea|dbw|novatel|ublox|adapi)\w*_msgs/"
)
_STATE_NAME = re.compile(r"(\b|_)(speed|velocity|steer\w*|wheel\w*|gear|odom\w*|imu|yaw)(\b|_)")
_DERIVED = re.compile(
    r"perception|detect|track|object|obstacle|cluster|segment|semantic|mask|occupancy|costmap|"
    r"grid_?map|debug|dbg|annotated|overlay|ground_?truth|(\b|_)(gt|labels?)(\b|_)"
)


def is_vehicle_state(topic: str, type_name: str) -> bool:
    plain = type_name.startswith("std_msgs/") and _STATE_NAME.search(topic.lower())
    return bool(plain or _VEHICLE_STATE.match(type_name)) and not _DERIVED.search(topic.lower())


def is_given(topic: Recorded) -> bool:
    """Whether a topic is a sensor's, a transform, a map or the vehicle's state."""
    name = topic.topic.lower()
    if topic.role in (Role.CAMERA_INFO, Role.VISIBILITY, Role.RAIN) or is_radar(name + topic.type):
        return True
    if _DERIVED.search(f"{name} {topic.type.lower()}"):
        return bool(topic.latched and "map" in name.split("/"))
    is_sensor = topic.role is not Role.OTHER or topic.type.startswith("sensor_msgs/")
    return is_sensor or is_vehicle_state(name, topic.type) or (topic.latched and "map" in name)


def shows_nothing(topic: str, type_name: str) -> bool:
    """Whether a topic may go on as it is during blank frames."""
    return type_name == cdr.CAMERA_INFO or is_vehicle_state(topic, type_name)
