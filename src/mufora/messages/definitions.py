"""The fields of message types that a bag may hold without describing them."""

_HEADER = "std_msgs/Header header"
_POSE, _TWIST = "geometry_msgs/PoseWithCovariance", "geometry_msgs/TwistWithCovariance"
_ACCELERATION = "geometry_msgs/AccelWithCovariance"
_OBJECT = "float32 existence_probability; ObjectClassification[] classification"
_ID = "unique_identifier_msgs/UUID object_id"

_VISION = {
    "Point2D": "float64 x; float64 y",
    "Pose2D": "Point2D position; float64 theta",
    "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "ObjectHypothesis": "string class_id; float64 score",
    "ObjectHypothesisWithPose": f"ObjectHypothesis hypothesis; {_POSE} pose",
    "Detection2D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox2D bbox; string id",
    "Detection3D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox3D bbox; string id",
    "Detection2DArray": f"{_HEADER}; Detection2D[] detections",
    "Detection3DArray": f"{_HEADER}; Detection3D[] detections",
}
_AUTOWARE = {
    "ObjectClassification": "uint8 label; float32 probability",
    "Shape": "uint8 type; geometry_msgs/Polygon footprint; geometry_msgs/Vector3 dimensions",
    "DetectedObjectKinematics": (
        f"{_POSE} pose_with_covariance; bool has_position_covariance; "
        f"uint8 orientation_availability; {_TWIST} twist_with_covariance; bool has_twist; "
        "bool has_twist_covariance"
    ),
    "TrackedObjectKinematics": (
        f"{_POSE} pose_with_covariance; {_TWIST} twist_with_covariance; "
        f"{_ACCELERATION} acceleration_with_covariance; uint8 orientation_availability; "
        "bool is_stationary"
    ),
    "PredictedPath": (
        "geometry_msgs/Pose[] path; builtin_interfaces/Duration time_step; float32 confidence"
    ),
    "PredictedObjectKinematics": (
        f"{_POSE} initial_pose_with_covariance; {_TWIST} initial_twist_with_covariance; "
        f"{_ACCELERATION} initial_acceleration_with_covariance; PredictedPath[] predicted_paths"
    ),
    "DetectedObject": f"{_OBJECT}; DetectedObjectKinematics kinematics; Shape shape",
    "TrackedObject": f"{_ID}; {_OBJECT}; TrackedObjectKinematics kinematics; Shape shape",
    "PredictedObject": f"{_ID}; {_OBJECT}; PredictedObjectKinematics kinematics; Shape shape",
    "DetectedObjects": f"{_HEADER}; DetectedObject[] objects",
    "TrackedObjects": f"{_HEADER}; TrackedObject[] objects",
    "PredictedObjects": f"{_HEADER}; PredictedObject[] objects",
}
_LIVOX = {
    "CustomPoint": (
        "uint32 offset_time; float32 x; float32 y; float32 z; uint8 reflectivity; uint8 tag; "
        "uint8 line"
    ),
    "CustomMsg": (
        f"{_HEADER}; uint64 timebase; uint32 point_num; uint8 lidar_id; uint8[3] rsvd; "
        "CustomPoint[] points"
    ),
}

PACKAGES = {
    "vision_msgs": _VISION,
    "autoware_perception_msgs": _AUTOWARE,
    "foxglove_msgs": {
        "CompressedVideo": (
            "builtin_interfaces/Time timestamp; string frame_id; uint8[] data; string format"
        )
    },
    "ffmpeg_image_transport_msgs": {
        "FFMPEGPacket": (
            f"{_HEADER}; int32 width; int32 height; string encoding; uint64 pts; uint8 flags; "
            "bool is_bigendian; uint8[] data"
        )
    },
    **dict.fromkeys(("livox_ros_driver", "livox_ros_driver2", "livox_interfaces"), _LIVOX),
}
