import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

from mufora.errors import InputError
from mufora.frames import Detections
from mufora.frames.classes import ClassNames
from mufora.frames.poses import shifted
from mufora.frames.solids import all_round
from mufora.messages import cdr
from mufora.messages.detections import write_detections
from mufora.messages.results import NOT_FINITE, SCORE_OUT_OF_RANGE, read_objects
from mufora.messages.transforms import vector, write_pose

AUTOWARE, FEATURES = (
    "autoware_perception_msgs",
    "tier4_perception_msgs/msg/DetectedObjectsWithFeature",
)
# The fields of the users' types that the adapters read.
TYPES = {
    "yolo_msgs/msg/Box": "vision_msgs/Pose2D center\nvision_msgs/Point2D size",
    "yolo_msgs/msg/Detection": "int32 class_id\nstring class_name\nfloat64 score\nBox bbox",
    "yolo_msgs/msg/DetectionArray": "std_msgs/Header header\nDetection[] detections",
    "tier4_perception_msgs/msg/Feature": "sensor_msgs/RegionOfInterest roi",
    "tier4_perception_msgs/msg/Item": f"{AUTOWARE}/DetectedObject object\nFeature feature",
    FEATURES: "std_msgs/Header header\nItem[] feature_objects",
}
cdr.learn(f"{AUTOWARE}/msg/DetectedObjects")
for name, fields in TYPES.items():
    cdr.store().register(get_types_from_msg(fields, name))


def read(kind, items):
    return read_objects(cdr.dump(cdr.new(kind, cdr.header(1), items)), kind, ClassNames(), "/t")


def pedestrian(x_m, shape=0, size=(0.6, 0.6, 1.8), footprint=()):
    unknown, still = np.zeros(36), cdr.new("geometry_msgs/Twist", *[vector((0, 0, 0))] * 2)
    place = cdr.new("geometry_msgs/PoseWithCovariance", write_pose(shifted(x_m)), unknown)
    twist = cdr.new("geometry_msgs/TwistWithCovariance", still, unknown)
    motion = cdr.new(f"{AUTOWARE}/DetectedObjectKinematics", place, False, 0, twist, False, False)
    classes = [cdr.new(f"{AUTOWARE}/ObjectClassification", *c) for c in ((1, 0.25), (7, 0.75))]
    outline = cdr.new("geometry_msgs/Polygon", [vector((*xy, 0), "Point32") for xy in footprint])
    form = cdr.new(f"{AUTOWARE}/Shape", shape, outline, vector(size))
    return cdr.new(f"{AUTOWARE}/DetectedObject", 0.5, classes, motion, form)


def with_roi(thing, *roi):
    region = cdr.new("sensor_msgs/RegionOfInterest", *roi, False)
    feature = cdr.new("tier4_perception_msgs/Feature", region)
    return cdr.new("tier4_perception_msgs/Item", thing, feature)


@pytest.mark.parametrize(
    ("class_id", "names"),
    [
        ("2", ("coco80",)),
        ("3", ("coco91",)),
        ("9", ("9=Car",)),
        ("1", ("a", "car")),
        ("Car", ()),
        ("vehicle.car", ()),
    ],
)
def test_every_scheme_says_car(class_id, names):
    raw = write_detections(cdr.header(1), Detections.of([[1, 2, 4, 8]], [0.5], [class_id]))
    found = read_objects(raw, cdr.DETECTIONS_2D, ClassNames(names), "/t")
    assert (found.label.tolist(), found.xyxy.tolist()) == (["car"], [[1, 2, 4, 8]])


def test_a_number_without_a_scheme_is_not_guessed():
    raw = write_detections(cdr.header(1), Detections.of([[1, 2, 4, 8]], [0.5], ["2"]))
    with pytest.raises(InputError, match="--class-names"):
        read_objects(raw, cdr.DETECTIONS_2D, ClassNames(), "/t")


def test_yolo_ros():
    centre = cdr.new("vision_msgs/Pose2D", cdr.new("vision_msgs/Point2D", 10, 20), 0)
    box = cdr.new("yolo_msgs/Box", centre, cdr.new("vision_msgs/Point2D", 4, 6))
    item = cdr.new("yolo_msgs/Detection", 0, "person", 0.7, box)
    found = read("yolo_msgs/msg/DetectionArray", [item])
    assert (found.label[0], found.score[0]) == ("person", 0.7)
    assert found.xyxy.tolist() == [[8, 17, 12, 23]]


@pytest.mark.parametrize(
    ("form", "ahead_m", "behind_m"),
    [
        ({}, 9.7, 9.7),
        ({"shape": 1, "size": (1, 0, 1.8)}, 9.5, 9.5),
        ({"shape": 2, "size": (0, 0, 1.8), "footprint": [(-2, 0), (1, 1), (1, -1)]}, 8, 9),
    ],
    ids=["box", "cylinder", "polygon"],
)
def test_autowares_shapes_all_round(form, ahead_m, behind_m):
    things = [pedestrian(10, **form), pedestrian(-10, **form)]
    found = all_round(read(f"{AUTOWARE}/msg/DetectedObjects", things))
    assert found.label.tolist() == ["person"] * 2
    np.testing.assert_allclose(found.nearest_xyz, [(ahead_m, 0, 0), (-behind_m, 0, 0)], atol=1e-6)


def test_autowares_objects_are_in_the_image_only_with_an_roi():
    found = read(FEATURES, [with_roi(pedestrian(0), 1, 2, 30, 40)])
    assert (found.label[0], found.xyxy.tolist()) == ("person", [[1, 2, 41, 32]])
    solids = read(FEATURES, [with_roi(pedestrian(-10), 0, 0, 0, 0)])
    assert all_round(solids).range_m.tolist() == [pytest.approx(9.7)]


@pytest.mark.parametrize(
    ("box", "score", "expected"),
    [
        ([0, 0, 9, 9], 1, []),
        ([0, 0, np.nan, 9], 1, [NOT_FINITE]),
        ([0, 0, 9, 9], np.inf, [NOT_FINITE]),
        ([0, 0, 9, 9], 95, [SCORE_OUT_OF_RANGE]),
        ([0, 0, 9, 9], -0.1, [SCORE_OUT_OF_RANGE]),
    ],
)
def test_unsound_numbers_are_faults(box, score, expected):
    raw, faults = write_detections(cdr.header(1), Detections.of([box], [score], ["car"])), []
    read_objects(raw, cdr.DETECTIONS_2D, ClassNames(()), "/results", faults)
    assert faults == expected
