import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

from mufora.errors import InputError
from mufora.frames import Detections, rig
from mufora.messages import cdr
from mufora.messages.detections import write_detections
from mufora.messages.results import ResultReader, class_table
from mufora.messages.transforms import vector, write_pose

# The fields of the users' types that the adapters read.
TYPES = {
    "yolo_msgs/msg/Box": "vision_msgs/Pose2D center\nvision_msgs/Point2D size",
    "yolo_msgs/msg/Detection": "int32 class_id\nstring class_name\nfloat64 score\nBox bbox",
    "yolo_msgs/msg/DetectionArray": "std_msgs/Header header\nDetection[] detections",
    "autoware_perception_msgs/msg/Class": "uint8 label\nfloat32 probability",
    "autoware_perception_msgs/msg/Motion": "geometry_msgs/PoseWithCovariance pose_with_covariance",
    "autoware_perception_msgs/msg/Shape": "geometry_msgs/Vector3 dimensions",
    "autoware_perception_msgs/msg/Item": (
        "float32 existence_probability\nClass[] classification\nMotion kinematics\nShape shape"
    ),
    "autoware_perception_msgs/msg/DetectedObjects": "std_msgs/Header header\nItem[] objects",
    "tier4_perception_msgs/msg/Feature": "sensor_msgs/RegionOfInterest roi",
    "tier4_perception_msgs/msg/Item": "autoware_perception_msgs/Item object\nFeature feature",
    "tier4_perception_msgs/msg/DetectedObjectsWithFeature": (
        "std_msgs/Header header\nItem[] feature_objects"
    ),
}
for name, fields in TYPES.items():
    cdr.store().register(get_types_from_msg(fields, name))


def read(kind, items, *geometry):
    return ResultReader("/t", kind, {}).read(
        cdr.dump(cdr.new(kind, cdr.header(1), items)), *geometry
    )


def pedestrian(x_m):
    place, package = np.eye(4), "autoware_perception_msgs"
    place[:3, 3] = x_m, 0, 0.9
    motion = cdr.new(
        f"{package}/Motion",
        cdr.new("geometry_msgs/PoseWithCovariance", write_pose(place), np.zeros(36)),
    )
    classes = [cdr.new(f"{package}/Class", 1, 0.25), cdr.new(f"{package}/Class", 7, 0.75)]
    return cdr.new(
        f"{package}/Item",
        0.5,
        classes,
        motion,
        cdr.new(f"{package}/Shape", vector((0.6, 0.6, 1.8))),
    )


@pytest.mark.parametrize(
    ("class_id", "names"),
    [("2", ("coco80",)), ("3", ("coco91",)), ("9", ("9=Car",)), ("1", ("a", "car")), ("Car", ())],
)
def test_every_scheme_says_car(class_id, names):
    raw = write_detections(cdr.header(1), Detections.of([[1, 2, 4, 8]], [0.5], [class_id]))
    found = ResultReader("/t", cdr.DETECTIONS_2D, class_table(names)).read(raw)
    assert (found.label.tolist(), found.xyxy.tolist()) == (["car"], [[1, 2, 4, 8]])


def test_a_number_without_a_scheme_is_not_guessed():
    raw = write_detections(cdr.header(1), Detections.of([[1, 2, 4, 8]], [0.5], ["2"]))
    with pytest.raises(InputError, match="--class-names"):
        ResultReader("/t", cdr.DETECTIONS_2D, {}).read(raw)


def test_yolo_ros():
    centre = cdr.new("vision_msgs/Pose2D", cdr.new("vision_msgs/Point2D", 10, 20), 0)
    box = cdr.new("yolo_msgs/Box", centre, cdr.new("vision_msgs/Point2D", 4, 6))
    found = read(
        "yolo_msgs/msg/DetectionArray", [cdr.new("yolo_msgs/Detection", 0, "person", 0.7, box)]
    )
    assert (found.label[0], found.score[0], found.xyxy.tolist()) == (
        "person",
        0.7,
        [[8, 17, 12, 23]],
    )


def test_autoware_in_the_image_and_in_space():
    feature = cdr.new(
        "tier4_perception_msgs/Feature",
        cdr.new("sensor_msgs/RegionOfInterest", 1, 2, 30, 40, False),
    )
    found = read(
        "tier4_perception_msgs/msg/DetectedObjectsWithFeature",
        [cdr.new("tier4_perception_msgs/Item", pedestrian(0), feature)],
    )
    assert (found.label[0], found.xyxy.tolist()) == ("person", [[1, 2, 41, 32]])
    ahead_and_behind = [pedestrian(10), pedestrian(-10)]
    found = read(
        "autoware_perception_msgs/msg/DetectedObjects",
        ahead_and_behind,
        rig.CAMERA,
        np.linalg.inv(rig.BASE_FROM_CAMERA),
    )
    assert found.range_m.tolist() == [pytest.approx(9.7)]
    assert found.xyxy[0, 0] < rig.CAMERA.cx < found.xyxy[0, 2]
