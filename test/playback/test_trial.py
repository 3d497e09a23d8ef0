"""What a stack on trial gets from a bag, and during the control."""

import numpy as np
import pytest
from support import hall_frame

from mufora.pipeline.blank import blank
from mufora.playback.trial import is_given, shows_nothing
from mufora.sources.stream import Recorded, Role


@pytest.mark.parametrize(
    ("topic", "kind", "role", "given", "in_control"),
    [
        ("/tf", "tf2_msgs/TFMessage", Role.OTHER, True, True),
        ("/imu", "sensor_msgs/Imu", Role.UNAFFECTED, True, True),
        ("/localization/kinematic_state", "nav_msgs/Odometry", Role.OTHER, True, True),
        (
            "/vehicle/status/velocity",
            "autoware_vehicle_msgs/VelocityReport",
            Role.OTHER,
            True,
            True,
        ),
        ("/wheel_speed", "std_msgs/Float32", Role.OTHER, True, True),
        ("/lidar/points", "sensor_msgs/PointCloud2", Role.CLOUD, True, False),
        ("/velodyne_packets", "velodyne_msgs/VelodyneScan", Role.UNCHANGEABLE, True, False),
        ("/radar/tracks", "radar_msgs/RadarTracks", Role.UNAFFECTED, True, False),
        ("/perception/obstacles/points", "sensor_msgs/PointCloud2", Role.CLOUD, False, False),
        ("/tracker/lead", "geometry_msgs/PoseStamped", Role.OTHER, False, False),
        ("/people", "geometry_msgs/PoseArray", Role.OTHER, False, False),
        ("/boxes", "my_msgs/Boxes", Role.OTHER, False, False),
        ("/markers", "visualization_msgs/MarkerArray", Role.OTHER, False, False),
        ("/grid", "nav_msgs/OccupancyGrid", Role.UNCHANGEABLE, False, False),
    ],
)
def test_sensors_transforms_and_state_are_given(topic, kind, role, given, in_control):
    kind = kind.replace("/", "/msg/")
    assert is_given(Recorded(topic, kind, None, role)) == given
    assert shows_nothing(topic, kind) == in_control


def test_a_blank_frame_keeps_only_the_road():
    frame = blank(hall_frame("dry_light_10m"))
    assert all(np.ptp(view.image) == 0 for view in frame.views.values())
    assert frame.points().shape[1] > 1000
    assert np.abs(frame.points()[2]).max() < 0.06
