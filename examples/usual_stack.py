"""A perception node as ROS users write them, which knows nothing of mufora.

It clusters the LiDAR's points, calls what has a person's size a person, and reports its image box.
Needs message_filters, cv_bridge, sensor_msgs_py, tf_transformations and Open3D.
"""

from contextlib import suppress

import message_filters
import numpy as np
import open3d
import rclpy
import tf_transformations
from cv_bridge import CvBridge
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from sensor_msgs_py import point_cloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose


class UsualStack(Node):
    def __init__(self) -> None:
        super().__init__("usual_stack")
        self.bridge = CvBridge()
        self.base_from: dict[str, np.ndarray] = {}
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(TFMessage, "/tf_static", self.on_transforms, latched)
        inputs = [
            message_filters.Subscriber(self, Image, "/zed/zed_node/left/image_rect_color"),
            message_filters.Subscriber(self, CameraInfo, "/zed/zed_node/left/camera_info"),
            message_filters.Subscriber(self, PointCloud2, "/qb2_1/point_cloud"),
        ]
        self.synchronizer = message_filters.ApproximateTimeSynchronizer(inputs, 10, 0.1)
        self.synchronizer.registerCallback(self.on_set)
        self.publisher = self.create_publisher(Detection2DArray, "/people", 10)

    def on_transforms(self, message: TFMessage) -> None:
        for edge in message.transforms:
            turn, shift = edge.transform.rotation, edge.transform.translation
            matrix = tf_transformations.quaternion_matrix([turn.x, turn.y, turn.z, turn.w])
            matrix[:3, 3] = shift.x, shift.y, shift.z
            self.base_from[edge.child_frame_id] = matrix

    def on_set(self, image: Image, info: CameraInfo, cloud: PointCloud2) -> None:
        height, width = self.bridge.imgmsg_to_cv2(image, "passthrough").shape[:2]
        result = Detection2DArray(header=image.header)
        if cloud.header.frame_id in self.base_from:
            to_camera = tf_transformations.inverse_matrix(self.base_from[image.header.frame_id])
            for low, high in self.people(cloud):
                middle = (low[0] + high[0]) / 2
                corners = [(middle, low[1] - 0.05, 0, 1), (middle, high[1] + 0.05, high[2], 1)]
                pixels = np.reshape(info.p, (3, 4)) @ to_camera @ np.transpose(corners)
                u, v = (pixels[:2] / pixels[2]).clip(0, [[width], [height]])
                detection = Detection2D(header=image.header, results=[ObjectHypothesisWithPose()])
                detection.results[0].hypothesis.class_id = "pedestrian"
                detection.results[0].hypothesis.score = 0.9
                box = detection.bbox
                box.center.position.x, box.center.position.y = float(u.mean()), float(v.mean())
                box.size_x, box.size_y = float(np.ptp(u)), float(np.ptp(v))
                result.detections.append(detection)
        self.publisher.publish(result)

    def people(self, cloud: PointCloud2) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the lowest and highest corner of each person-sized cluster, in base_link."""
        fields = point_cloud2.read_points(cloud, ["x", "y", "z"], skip_nans=True)
        xyz = np.column_stack([fields[axis] for axis in "xyz"]).astype(float)
        points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz))
        points.transform(self.base_from[cloud.header.frame_id])
        # Within 8 m, fog echoes would pass for people.
        points = points.crop(open3d.geometry.AxisAlignedBoundingBox((8, -6, 0.1), (60, 6, 2.5)))
        cluster, xyz = np.array(points.cluster_dbscan(0.35, 4)), np.asarray(points.points)
        groups = (xyz[cluster == number] for number in range(cluster.max(initial=-1) + 1))
        extents = ((group.min(axis=0), group.max(axis=0)) for group in groups)
        return [
            (low, high)
            for low, high in extents
            if 1.5 < high[2] < 2 and (high - low)[:2].max() < 1.1
        ]


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(UsualStack())
