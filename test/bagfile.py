"""Writes a `vehicle.Drive` as a ROS bag or in nuScenes' format. Uses nothing of mufora."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from rosbags import interfaces, rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation
from vehicle import BODY_FROM_OPTICAL, MAP_FROM_ODOM, START_NS, Drive, moved, pose

MARGIN_S = 0.1  # Transforms begin before the data and end after it, since tf2 cannot extrapolate.
HEADER = "std_msgs/Header header;"
TYPES = {
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "unique_identifier_msgs/UUID": "uint8[16] uuid",
    "vision_msgs/Point2D": "float64 x; float64 y",
    "vision_msgs/Pose2D": "vision_msgs/Point2D position; float64 theta",
    "vision_msgs/BoundingBox2D": "vision_msgs/Pose2D center; float64 size_x; float64 size_y",
    "vision_msgs/BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "vision_msgs/ObjectHypothesis": "string class_id; float64 score",
    "vision_msgs/ObjectHypothesisWithPose": """ObjectHypothesis hypothesis;
        geometry_msgs/PoseWithCovariance pose""",
    "velodyne_msgs/VelodynePacket": "builtin_interfaces/Time stamp; uint8[1206] data",
    "velodyne_msgs/VelodyneScan": f"{HEADER} VelodynePacket[] packets",
    "autoware_perception_msgs/ObjectClassification": "uint8 label; float32 probability",
    "autoware_perception_msgs/Shape": """uint8 type; geometry_msgs/Polygon footprint;
        geometry_msgs/Vector3 dimensions""",
    "autoware_perception_msgs/TrackedObjectKinematics": """
        geometry_msgs/PoseWithCovariance pose_with_covariance;
        geometry_msgs/TwistWithCovariance twist_with_covariance;
        geometry_msgs/AccelWithCovariance acceleration_with_covariance;
        uint8 orientation_availability; bool is_stationary""",
    "autoware_perception_msgs/TrackedObject": """unique_identifier_msgs/UUID object_id;
        float32 existence_probability; ObjectClassification[] classification;
        TrackedObjectKinematics kinematics; Shape shape""",
    "autoware_perception_msgs/TrackedObjects": f"{HEADER} TrackedObject[] objects",
}
for n in "23":
    TYPES[f"vision_msgs/Detection{n}DArray"] = f"{HEADER} Detection{n}D[] detections"
    TYPES[f"vision_msgs/Detection{n}D"] = (
        f"{HEADER} ObjectHypothesisWithPose[] results; BoundingBox{n}D bbox; string id"
    )
for package in ("livox_ros_driver", "livox_ros_driver2"):
    TYPES[f"{package}/CustomPoint"] = """uint32 offset_time; float32 x; float32 y; float32 z;
        uint8 reflectivity; uint8 tag; uint8 line"""
    TYPES[f"{package}/CustomMsg"] = f"""{HEADER} uint64 timebase; uint32 point_num;
        uint8 lidar_id; uint8[3] rsvd; CustomPoint[] points"""
LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    interfaces.QosTime(0, 0),
    interfaces.QosTime(0, 0),
    interfaces.QosLiveliness.AUTOMATIC,
    interfaces.QosTime(0, 0),
    False,
)


def token(*words):
    return hashlib.md5(" ".join(map(str, words)).encode()).hexdigest()


def quaternion(matrix):
    return Rotation.from_matrix(matrix[:3, :3]).as_quat()


def placed(matrix):
    """The fields of a Pose or of a Transform."""
    return tuple(matrix[:3, 3]), tuple(quaternion(matrix))


def header(stamp_ns, frame):
    return {"stamp": divmod(stamp_ns, 10**9), "frame_id": frame}


def encoded(bgr, encoding):
    if encoding in ("jpeg", "png"):
        return cv2.imencode(f".{encoding}", bgr)[1].ravel()
    if encoding == "bayer_rggb8":
        rows, columns = np.indices(bgr.shape[:2])
        return bgr[rows, columns, 2 - rows % 2 - columns % 2]
    if encoding == "mono16":
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY).astype("<u2") * 257
    codes = {
        "rgb8": cv2.COLOR_BGR2RGB,
        "bgra8": cv2.COLOR_BGR2BGRA,
        "mono8": cv2.COLOR_BGR2GRAY,
        "yuv422": cv2.COLOR_BGR2YUV_UYVY,
    }
    return bgr if encoding == "bgr8" else cv2.cvtColor(bgr, codes[encoding])


@dataclass
class Recording:
    """An MCAP rosbag2, or a ROS 1 bag if the path ends in .bag. Log times equal the stamps."""

    drive: Drive
    path: Path
    mounts: str = "static"  # Or "tf" (at 1 Hz), "corrected" (wrong until `corrected_s`) or None.
    corrected_s: float = -0.05
    ego: str = "tf"  # Or "odometry" or None.
    base: str = "base_link"
    labels: str = None  # Or "3d", "2d" or "autoware".
    label_frame: str = "map"  # Or "odom", "base_link" or "lidar".
    label_rate_hz: float = None
    extra: tuple = ()  # Of (topic, builder); builder(recording) yields (stamp_ns, message).

    def __post_init__(self):
        assert self.mounts in ("static", "tf", "corrected", None)
        assert self.ego in ("tf", "odometry", None)
        assert self.labels in ("3d", "2d", "autoware", None)
        self.path = Path(self.path)
        self.ros1 = self.path.suffix == ".bag"
        self.store = get_typestore(Stores.ROS1_NOETIC if self.ros1 else Stores.ROS2_JAZZY)
        types = {}
        for name, text in TYPES.items():
            if (name := name.replace("/", "/msg/")) not in self.store.types:
                text = text.replace("builtin_interfaces/Time", "time") if self.ros1 else text
                types |= get_types_from_msg("\n".join(map(str.strip, text.split(";"))), name)
        self.store.register(types)

    def new(self, kind, /, **fields):
        """A message. Nested ones are dicts or tuples, and what is left out is zero."""
        return self._value((interfaces.Nodetype.NAME, kind.replace("/", "/msg/")), fields)

    def _value(self, description, value):
        node, detail = description
        if node == interfaces.Nodetype.BASE:
            return ("" if detail[0] == "string" else 0) if value is None else value
        if node == interfaces.Nodetype.NAME:
            if hasattr(value, "__msgtype__"):
                return value
            fields = self.store.fielddefs[detail][1]
            names = [name.lower() for name, _ in fields]  # ROS 1 has K where ROS 2 has k.
            given = (
                value if isinstance(value, dict) else dict(zip(names, value or (), strict=False))
            )
            assert set(given) <= set(names), f"{detail} has only {names}"
            values = [self._value(kind, given.get(name.lower())) for name, kind in fields]
            return self.store.types[detail](*values)
        item, count = detail
        if item[0] == interfaces.Nodetype.BASE and item[1][0] != "string":
            return np.asarray(np.zeros(count) if value is None else value, item[1][0]).ravel()
        return [self._value(item, each) for each in value or ()]

    def image(self, stamp_ns, frame, pixels, encoding):
        return self.new(
            "sensor_msgs/Image",
            header=header(stamp_ns, frame),
            height=pixels.shape[0],
            width=pixels.shape[1],
            encoding=encoding,
            step=pixels[0].nbytes,
            data=np.frombuffer(pixels.tobytes(), np.uint8),
        )

    def cloud(self, stamp_ns, frame, points, **more):
        """float32 x, y, z and further columns, of which `ring` is uint16."""
        columns = dict(zip("xyz", points.T, strict=True)) | more
        layout = np.dtype([(name, "<u2" if name == "ring" else "<f4") for name in columns])
        data = np.rec.fromarrays(list(columns.values()), dtype=layout).tobytes()
        return self.new(
            "sensor_msgs/PointCloud2",
            header=header(stamp_ns, frame),
            height=1,
            width=len(points),
            fields=[(n, layout.fields[n][1], 4 if n == "ring" else 7, 1) for n in columns],
            point_step=layout.itemsize,
            row_step=len(data),
            data=np.frombuffer(data, np.uint8),
            is_dense=True,
        )

    def tf(self, stamp_ns, edges):
        transforms = [(header(stamp_ns, parent), child, placed(m)) for parent, child, m in edges]
        return self.new("tf2_msgs/TFMessage", transforms=transforms)

    def frame_id(self, frame):
        return self.base if frame == "base_link" else getattr(frame, "frame_id", frame)

    def _mount_edges(self, error):
        edges = {"imu_link": (self.base, pose((0, 0, 0.3)))}
        for camera in self.drive.cameras:
            body = pose(camera.xyz, camera.yaw, camera.pitch) @ error
            if camera.body_frame:
                edges[camera.frame_id] = self.base, body
            else:
                edges[f"{camera.name}_link"] = self.base, body
                edges[camera.frame_id] = f"{camera.name}_link", BODY_FROM_OPTICAL
        for lidar in self.drive.lidars:
            edges[lidar.frame_id] = self.base, lidar.mount @ np.linalg.inv(error)
        return [(parent, child, matrix) for child, (parent, matrix) in edges.items()]

    def _mounts(self):
        ticks, right = self.drive.ticks(1, margin_s=MARGIN_S), self._mount_edges(np.eye(4))
        # Without ego motion on /tf, labels in map still need their way to odom.
        fixed = [("map", "odom", MAP_FROM_ODOM)] if self.ego == "odometry" else []
        first = {"static": right, "corrected": self._mount_edges(pose((0.5, 0.3, 0), 10))}
        if edges := first.get(self.mounts, []) + fixed:
            yield "/tf_static", ticks[0], self.tf(ticks[0], edges)
        if self.mounts == "corrected":
            ns = START_NS + round(self.corrected_s * 1e9)
            yield "/tf_static", ns, self.tf(ns, right + fixed)
        if self.mounts == "tf":
            for ns in [*ticks, ticks[-1] + 10**9]:
                yield "/tf", ns, self.tf(ns, right)

    def _motion(self):
        drive, turning = self.drive, (0, 0, np.radians(self.drive.yaw_rate))
        for ns in drive.ticks(50, margin_s=MARGIN_S):
            ego = np.linalg.inv(MAP_FROM_ODOM) @ drive.map_from_base(ns)
            if self.ego == "tf":
                edges = [("map", "odom", MAP_FROM_ODOM), ("odom", self.base, ego)]
                yield "/tf", ns, self.tf(ns, edges)
            elif self.ego == "odometry":
                message = self.new(
                    "nav_msgs/Odometry",
                    header=header(ns, "odom"),
                    child_frame_id=self.base,
                    pose={"pose": placed(ego)},
                    twist={"twist": ((drive.speed_ms, 0, 0), turning)},
                )
                yield "/odom", ns, message
        for ns in drive.ticks(100):
            message = self.new(
                "sensor_msgs/Imu",
                header=header(ns, "imu_link"),
                orientation=placed(drive.map_from_base(ns))[1],
                angular_velocity=turning,
                linear_acceleration=(0, drive.speed_ms * turning[2], 9.81),
            )
            yield "/imu", ns, message

    def _info(self, camera, ns):
        own = {"size": (camera.width, camera.height), "K": camera.K, "model": camera.model}
        own |= {"D": camera.D, "P": None, "Tx": None, "binning": 0, "roi": (0, 0, 0, 0)}
        assert set(camera.info) <= set(own), f"info takes only {list(own)}"
        info = own | camera.info
        given = np.reshape(info["K"] if info["P"] is None else info["P"], (3, -1))
        projection = np.zeros((3, 4))
        projection[:, : given.shape[1]] = given
        if info["Tx"] is not None:
            projection[0, 3] = info["Tx"]
        binning_x, binning_y = np.broadcast_to(info["binning"], 2).tolist()
        return self.new(
            "sensor_msgs/CameraInfo",
            header=header(ns, camera.frame_id),
            width=info["size"][0],
            height=info["size"][1],
            distortion_model="plumb_bob" if info["model"] == "none" else info["model"],
            d=info["D"],
            k=info["K"],
            r=np.eye(3),
            p=projection,
            binning_x=binning_x,
            binning_y=binning_y,
            roi=dict(zip(("x_offset", "y_offset", "width", "height"), info["roi"], strict=True)),
        )

    def _cameras(self):
        described = set()  # Raw and rectified twins share one CameraInfo.
        for camera in self.drive.cameras:
            for ns in self.drive.stamps(camera):
                if camera.info_topic and (camera.info_topic, ns) not in described:
                    described.add((camera.info_topic, ns))
                    yield camera.info_topic, ns, self._info(camera, ns)
                data = encoded(self.drive.image(camera, ns), camera.encoding)
                if camera.compressed:
                    message = self.new(
                        "sensor_msgs/CompressedImage",
                        header=header(ns, camera.frame_id),
                        format=f"bgr8; {camera.encoding} compressed bgr8",
                        data=data,
                    )
                else:
                    message = self.image(ns, camera.frame_id, data, camera.encoding)
                yield camera.topic, ns, message

    def _scan(self, lidar, ns):
        points, intensity, ring, _ = self.drive.scan(lidar, ns)
        frame = lidar if lidar.expressed_in == "own" else lidar.expressed_in
        if frame is not lidar:
            map_from_frame = self.drive.map_from(frame, ns)
            points = moved(np.linalg.inv(map_from_frame) @ self.drive.map_from(lidar, ns), points)
        if not lidar.livox:
            return self.cloud(ns, self.frame_id(frame), points, intensity=intensity, ring=ring)
        package = "livox_ros_driver" if self.ros1 else "livox_ros_driver2"
        point = self.store.types[f"{package}/msg/CustomPoint"]
        rows = zip(points.tolist(), intensity.tolist(), ring.tolist(), strict=True)
        return self.new(
            f"{package}/CustomMsg",
            header=header(ns, self.frame_id(frame)),
            timebase=ns,
            point_num=len(points),
            points=[point(0, *xyz, reflectivity, 0, line) for xyz, reflectivity, line in rows],
        )

    def _labels_2d(self):
        # Of twins with one name, the first.
        for name in dict.fromkeys(camera.name for camera in self.drive.cameras):
            camera = self.drive.sensor(name)
            for ns in self.drive.stamps(camera):
                head, found = header(ns, camera.frame_id), []
                for key, label, box, _ in self.drive.seen(camera, ns):
                    centre = {"position": tuple((box[:2] + box[2:]) / 2)}
                    bbox = (centre, *(box[2:] - box[:2]))
                    found.append((head, [{"hypothesis": (label, 1.0)}], bbox, key))
                message = self.new("vision_msgs/Detection2DArray", header=head, detections=found)
                yield f"/truth/{name}", ns, message

    def _labels_3d(self):
        drive, rate = self.drive, self.label_rate_hz
        frame = drive.lidars[0] if self.label_frame == "lidar" else self.label_frame
        for ns in drive.ticks(rate) if rate else drive.stamps([*drive.lidars, *drive.cameras][0]):
            head, from_map = (
                header(ns, self.frame_id(frame)),
                np.linalg.inv(drive.map_from(frame, ns)),
            )
            boxes = [(t, placed(from_map @ t.map_from_box(ns))) for t in drive.present(ns)]
            if self.labels == "3d":
                found = [
                    (head, [((t.label, 1.0), {"pose": at})], (at, t.size), t.id) for t, at in boxes
                ]
                message = self.new("vision_msgs/Detection3DArray", header=head, detections=found)
            else:
                kind = "autoware_perception_msgs/TrackedObjects"
                message = self.new(kind, header=head, objects=[_tracked(*box) for box in boxes])
            yield "/truth", ns, message

    def save(self):
        rows = [*self._mounts(), *self._motion(), *self._cameras()]
        for lidar in self.drive.lidars:
            rows += [(lidar.topic, ns, self._scan(lidar, ns)) for ns in self.drive.stamps(lidar)]
        if self.labels:
            rows += self._labels_2d() if self.labels == "2d" else self._labels_3d()
        for topic, builder in self.extra:
            rows += [(topic, ns, message) for ns, message in builder(self)]
        if self.ros1:
            writer, latched = rosbag1.Writer(self.path), {"latching": 1}
        else:
            writer = rosbag2.Writer(self.path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
            latched = {"offered_qos_profiles": [LATCHED]}
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        connections = {}
        with writer:
            for topic, ns, message in sorted(rows, key=lambda row: row[1]):
                kind, qos = message.__msgtype__, latched if topic == "/tf_static" else {}
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=self.store, **qos
                    )
                writer.write(connections[topic], ns, serialize(message, kind))
        return self.path


def _tracked(thing, where):
    return {
        "object_id": {"uuid": list(bytes.fromhex(token(thing.id)))},
        "existence_probability": 1.0,
        "classification": [({"car": 1, "person": 7}.get(thing.label, 0), 1.0)],
        "kinematics": {
            "pose_with_covariance": {"pose": where},
            "twist_with_covariance": {"twist": {"linear": (thing.speed_ms, 0, 0)}},
            "orientation_availability": 2,
            "is_stationary": not thing.speed_ms,
        },
        "shape": {"type": 0, "dimensions": thing.size},
    }


def depth_image(bag):
    """The first camera's depth, in 32FC1."""
    camera = bag.drive.cameras[0]
    for ns in bag.drive.stamps(camera):
        yield ns, bag.image(ns, camera.frame_id, bag.drive.depth(camera, ns), "32FC1")


def velodyne_packets(bag):
    """Packets of the right size that hold no returns."""
    for ns in bag.drive.ticks(10, 0.045):
        packets = [{"stamp": divmod(ns + i * 10**6, 10**9)} for i in range(4)]
        head = header(ns, bag.drive.lidars[0].frame_id if bag.drive.lidars else bag.base)
        yield ns, bag.new("velodyne_msgs/VelodyneScan", header=head, packets=packets)


def laser_scan(bag):
    """A level scan from where the IMU is."""
    angles = np.radians(np.arange(-180, 180))
    rays = np.array([np.cos(angles), np.sin(angles), 0 * angles], np.float32)
    for ns in bag.drive.ticks(10, 0.01):
        message = bag.new(
            "sensor_msgs/LaserScan",
            header=header(ns, "imu_link"),
            angle_min=angles[0],
            angle_max=angles[-1],
            angle_increment=np.radians(1),
            range_min=0.1,
            range_max=80,
            ranges=bag.drive.cast(bag.drive.map_from_base(ns) @ pose((0, 0, 0.3)), rays, ns)[0],
        )
        yield ns, message


def radar_cloud(bag):
    """One return for each thing, in the base frame."""
    for ns in bag.drive.ticks(13, 0.015):
        base, soon = bag.drive.map_from_base, ns + 10**6
        now, then = (
            np.reshape([thing.nearest(base(t), t) for thing in bag.drive.present(ns)], (-1, 3))
            for t in (ns, soon)
        )
        doppler = (np.linalg.norm(then, axis=1) - np.linalg.norm(now, axis=1)) * 1000
        yield ns, bag.cloud(ns, bag.base, now, doppler=doppler, rcs=np.full(len(now), 10))


def _linked(rows):
    for row in rows:
        row.update(prev="", next="")
    for earlier, later in pairwise(rows):
        earlier["next"], later["prev"] = later["token"], earlier["token"]
    return rows


def _located(matrix):
    wxyz = np.roll(quaternion(matrix), 1)
    return {"translation": matrix[:3, 3].tolist(), "rotation": wxyz.tolist()}


def _add_sensor(tables, drive, sensor, root, keys, t4):
    camera = hasattr(sensor, "K")
    channel = ("CAM_" if camera else "LIDAR_") + sensor.name.upper()
    modality = "camera" if camera else "lidar"
    tables["sensor"].append({"token": token(channel), "channel": channel, "modality": modality})
    calibration = {"token": token(channel, "mount"), "sensor_token": token(channel)}
    calibration |= _located(sensor.mount)
    calibration["camera_intrinsic"] = sensor.K.tolist() if camera else []
    if t4:
        calibration["camera_distortion"] = list(map(float, sensor.D)) if camera else []
    tables["calibrated_sensor"].append(calibration)
    stamps, rows = drive.stamps(sensor), []
    key_of = {min(stamps, key=lambda ns: abs(ns - key)): key for key in keys}
    for ns in stamps:
        folder = "data" if t4 else "samples" if ns in key_of else "sweeps"
        suffix = "jpg" if camera else "pcd.bin"
        name = f"{folder}/{channel}/drive__{channel}__{ns // 1000}.{suffix}"
        if camera:
            data = encoded(drive.image(sensor, ns), "jpeg")
        else:
            data = np.column_stack(drive.scan(sensor, ns)[:3]).astype("<f4")
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.tobytes())
        stamped = {"token": token(channel, ns), "timestamp": ns // 1000}
        tables["ego_pose"].append(stamped | _located(drive.map_from_base(ns)))
        # A sweep belongs to the sample that follows it.
        key = key_of.get(ns) or next((key for key in keys if key >= ns), keys[-1])
        rows.append(
            {
                **stamped,
                "sample_token": token(key),
                "ego_pose_token": stamped["token"],
                "calibrated_sensor_token": calibration["token"],
                "filename": name,
                "fileformat": suffix if camera or t4 else "pcd",
                "is_key_frame": ns in key_of,
                "width": sensor.width if camera else 0,
                "height": sensor.height if camera else 0,
            }
        )
    tables["sample_data"] += _linked(rows)


def _add_annotations(tables, drive, keys):
    tracks = defaultdict(list)
    for ns in keys:
        hits = drive.scan(drive.lidars[0], ns)[3]
        visible = {row[0] for camera in drive.cameras for row in drive.seen(camera, ns)}
        for index, thing in enumerate(drive.present(ns)):
            length, width, height = thing.size
            tracks[thing.id, thing.label].append(
                {
                    "token": token(thing.id, ns),
                    "sample_token": token(ns),
                    "instance_token": token(thing.id),
                    "visibility_token": "4" if thing.id in visible else "1",
                    "attribute_tokens": [],
                    **_located(thing.map_from_box(ns)),
                    "size": [width, length, height],
                    "num_lidar_pts": int((hits == index).sum()),
                    "num_radar_pts": 0,
                }
            )
    for (key, label), rows in tracks.items():
        tables["sample_annotation"] += _linked(rows)
        tables["instance"].append(
            {
                "token": token(key),
                "category_token": token("category", label),
                "nbr_annotations": len(rows),
                "first_annotation_token": rows[0]["token"],
                "last_annotation_token": rows[-1]["token"],
            }
        )


def write_nuscenes(drive, path, layout):
    root, t4 = Path(path), {"nuscenes": False, "t4": True}[layout]
    keys = drive.stamps(drive.lidars[0])[::2]
    filled = "sensor calibrated_sensor ego_pose sample_data sample_annotation instance attribute"
    tables = {name: [] for name in filled.split()}
    for sensor in [*drive.lidars, *drive.cameras]:
        _add_sensor(tables, drive, sensor, root, keys, t4)
    _add_annotations(tables, drive, keys)
    scene, log = token("scene"), token("log")
    tables["sample"] = _linked(
        [{"token": token(ns), "timestamp": ns // 1000, "scene_token": scene} for ns in keys]
    )
    names = {"car": "vehicle.car", "person": "human.pedestrian.adult"}
    levels = ("v0-40", "v40-60", "v60-80", "v80-100")
    if t4:
        names, levels = {"person": "pedestrian"}, ("none", "partial", "most", "full")
    tables["category"] = [
        {"token": token("category", label), "name": names.get(label, label), "description": ""}
        for label in sorted({thing.label for thing in drive.things})
    ]
    tables["visibility"] = [
        {"token": str(i), "level": level, "description": ""} for i, level in enumerate(levels, 1)
    ]
    tables["scene"] = [
        {
            "token": scene,
            "name": "scene-0001",
            "description": "",
            "log_token": log,
            "nbr_samples": len(keys),
            "first_sample_token": token(keys[0]),
            "last_sample_token": token(keys[-1]),
        }
    ]
    date = {"data_captured" if t4 else "date_captured": "2023-11-14"}  # T4 spells it so.
    tables["log"] = [{"token": log, "logfile": "drive", "vehicle": "sim", "location": "", **date}]
    tables["map"] = [
        {"token": token("map"), "log_tokens": [log], "category": "semantic_prior", "filename": ""}
    ]
    folder = root / ("annotation" if t4 else "v1.0-mini")
    folder.mkdir()
    for name, rows in tables.items():
        (folder / f"{name}.json").write_text(json.dumps(rows, indent=1))
    return root
