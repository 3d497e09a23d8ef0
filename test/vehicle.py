"""A moving vehicle with cameras and LiDARs among red cars and green people, and the truth.

Uses nothing of mufora, so that a fault there cannot cancel itself out here.
Lengths are in metres and angles in degrees.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import cv2
import numpy as np

START_NS = 1_700_000_000 * 10**9
SIZES = {"car": (4.4, 1.8, 1.5), "person": (0.6, 0.6, 1.75)}
COLOURS = {"car": (0, 0, 255), "person": (0, 255, 0)}
SKY = (240, 228, 220)
DISTORTIONS = {
    "none": (0, 0, 0, 0, 0),
    "plumb_bob": (-0.25, 0.08, 0.001, -0.0005, 0),
    "rational_polynomial": (0.4, -0.05, 0.001, -0.0005, 0.002, 0.7, 0.02, 0.001),
    "equidistant": (-0.03, 0.004, -0.001, 0.0002),
}
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


def pose(xyz=(0, 0, 0), yaw=0, pitch=0):
    """A 4x4 transform. As in ROS, positive yaw looks left and positive pitch looks down."""
    (cy, cp), (sy, sp) = np.cos(np.radians([yaw, pitch])), np.sin(np.radians([yaw, pitch]))
    x, y, z = xyz
    return np.array(
        [[cy * cp, -sy, cy * sp, x], [sy * cp, cy, sy * sp, y], [-sp, 0, cp, z], [0, 0, 0, 1]]
    )


def moved(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def seconds(stamp_ns):
    return (stamp_ns - START_NS) / 1e9


# Far from the origin and turned, so that a forgotten or inverted transform shows.
MAP_FROM_START = pose((1000, -2000, 0), 30)
MAP_FROM_ODOM = pose((960, -1975, 0), -15)


@dataclass
class Thing:
    """A cuboid on the ground. `xy` and `yaw` are in base_link as it was at START_NS."""

    id: str
    label: str
    xy: tuple
    yaw: float = 0
    speed_ms: float = 0
    since_s: float = -np.inf
    until_s: float = np.inf
    size: tuple = None  # Length, width, height.

    def __post_init__(self):
        self.size = self.size or SIZES[self.label]

    def map_from_box(self, stamp_ns):
        travelled = pose((self.speed_ms * seconds(stamp_ns), 0, self.size[2] / 2))
        return MAP_FROM_START @ pose((*self.xy, 0), self.yaw) @ travelled

    def nearest(self, map_from_frame, stamp_ns):
        """The box's point that is nearest to a frame's origin, in that frame."""
        box = np.linalg.inv(map_from_frame) @ self.map_from_box(stamp_ns)
        half = np.array(self.size) / 2
        return moved(box, np.clip(np.linalg.inv(box)[:3, 3], -half, half))


def default_things(duration_s=0.6, speed_ms=13):
    """Placed so that none hides another during the default drive."""
    return [
        Thing("lead", "car", (20, 0), speed_ms=0.85 * speed_ms),
        Thing("parked", "car", (24, -6)),
        Thing("left", "car", (6.5, 8.5), speed_ms=speed_ms),
        Thing("right", "car", (4, -8)),  # No default camera looks there.
        Thing("follower", "car", (-14, 0), speed_ms=speed_ms),
        Thing("walker", "person", (28, 5.5), yaw=-90, speed_ms=1.2),
        Thing("early", "person", (-10, -4.5), until_s=duration_s / 2),
        Thing("late", "person", (22, 8.5), since_s=duration_s / 2),  # Where two cameras overlap.
    ]


@dataclass
class Camera:
    """Size, K, model and D describe the published pixels; `info` overrides what CameraInfo says.

    The keys of `info`: size (width, height), K, model, D, P (3x3 or 3x4), Tx (P[0, 3]),
    binning (one number or x, y) and roi (x, y, width, height).
    """

    name: str = "front"
    xyz: tuple = (1.7, 0, 1.5)
    yaw: float = 0
    pitch: float = 0
    rate_hz: float = 10
    offset_s: float = 0
    width: int = 480
    height: int = 270
    K: tuple = None  # Pixel centres are whole numbers, as in OpenCV.
    model: str = "none"
    D: tuple = None
    encoding: str = "bgr8"
    topic: str = None
    info_topic: str = None  # "" for no CameraInfo.
    frame_id: str = None
    body_frame: bool = False  # Whether TF gives `frame_id` x forward, as some drivers wrongly do.
    info: dict = field(default_factory=dict)

    def __post_init__(self):
        if self.K is None:
            f = self.width * (0.4 if self.model == "equidistant" else 0.7)
            self.K = [[f, 0, (self.width - 1) / 2], [0, f, (self.height - 1) / 2], [0, 0, 1]]
        self.K = np.array(self.K, float).reshape(3, 3)
        self.D = tuple(DISTORTIONS[self.model] if self.D is None else self.D)
        leaf = "image_rect" if self.model == "none" else "image_raw"
        self.topic = self.topic or f"/camera/{self.name}/{leaf}" + "/compressed" * self.compressed
        if self.info_topic is None:
            self.info_topic = f"/camera/{self.name}/camera_info"
        self.frame_id = self.frame_id or f"{self.name}_optical"

    @property
    def compressed(self):
        return self.encoding in ("jpeg", "png")

    @property
    def mount(self):
        """From the optical frame to base_link."""
        return pose(self.xyz, self.yaw, self.pitch) @ BODY_FROM_OPTICAL

    @property
    def rays(self):
        return _lens_rays(self.width, self.height, tuple(self.K.ravel()), self.model, self.D)


def raw_and_rect(camera, zoom=0.8):
    """A distorted camera and its rectified twin, which share a CameraInfo as with image_proc."""
    projection = camera.K @ np.diag([zoom, zoom, 1])
    info = {"K": camera.K, "model": camera.model, "D": camera.D, "P": projection}
    rect = replace(camera, K=projection, model="none", D=None, topic=None, info=info)
    return replace(camera, info=info), rect


@lru_cache(maxsize=16)
def _lens_rays(width, height, matrix, model, d):
    """Unit vectors in the optical frame, 3 x pixels."""
    fx, _, cx, _, fy, cy = matrix[:6]
    u, v = np.meshgrid((np.arange(width) - cx) / fx, (np.arange(height) - cy) / fy)
    x, y, z = u, v, np.ones_like(u)
    if model == "equidistant":
        theta = radius = np.maximum(np.hypot(u, v), 1e-12)
        for _ in range(20):
            theta = radius / np.polyval([*d[::-1], 1], theta**2)
        x, y, z = u / radius * np.sin(theta), v / radius * np.sin(theta), np.cos(theta)
    elif model != "none":
        k1, k2, p1, p2, k3, k4, k5, k6 = (*d, 0, 0, 0, 0)[:8]
        for _ in range(25):
            r2 = x * x + y * y
            gain = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
            x, y = (
                (u - 2 * p1 * x * y - p2 * (r2 + 2 * x * x)) / gain,
                (v - 2 * p2 * x * y - p1 * (r2 + 2 * y * y)) / gain,
            )
    rays = np.stack([x, y, z]).reshape(3, -1)
    return (rays / np.linalg.norm(rays, axis=0)).astype(np.float32)


@dataclass
class Lidar:
    name: str = "top"
    xyz: tuple = (0.9, 0, 1.9)
    yaw: float = 0
    rate_hz: float = 10
    offset_s: float = 0.045
    topic: str = None
    frame_id: str = None
    expressed_in: str = "own"  # Or "base_link" or "odom".
    livox: bool = False
    rings: int = 32
    columns: int = 720
    range_m: float = 80

    def __post_init__(self):
        self.topic = self.topic or f"/lidar/{self.name}/points"
        self.frame_id = self.frame_id or f"{self.name}_lidar"

    @property
    def mount(self):
        return pose(self.xyz, self.yaw)

    @property
    def rays(self):
        """In firing order: all rings of one azimuth, then the next."""
        up, around = np.meshgrid(
            np.radians(np.linspace(-25, 5, self.rings)),
            np.linspace(-np.pi, np.pi, self.columns, endpoint=False),
        )
        rays = [np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)]
        return np.array(rays, np.float32).reshape(3, -1)


def default_cameras():
    return [
        Camera("front", encoding="jpeg"),
        Camera("front_left", (1.5, 0.5, 1.5), yaw=55, offset_s=0.02),
        Camera("rear", (-1, 0, 1.5), yaw=180, rate_hz=5, offset_s=0.035),
    ]


@dataclass
class Drive:
    """Wherever a method takes a sensor, its name will do."""

    duration_s: float = 0.6
    cameras: list = field(default_factory=default_cameras)
    lidars: list = field(default_factory=lambda: [Lidar()])
    things: list = None
    speed_ms: float = 13
    yaw_rate: float = 4  # Degrees a second.

    def __post_init__(self):
        if self.things is None:
            self.things = default_things(self.duration_s, self.speed_ms)

    def sensor(self, sensor):
        if isinstance(sensor, str):
            return {each.name: each for each in reversed([*self.cameras, *self.lidars])}[sensor]
        return sensor

    def ticks(self, rate_hz, offset_s=0, margin_s=0):
        first, end = (round(s * 1e9) for s in (offset_s - margin_s, self.duration_s + margin_s))
        # Whole microseconds, which is all that nuScenes can hold.
        step = int(np.ceil(1e6 / rate_hz)) * 1000
        return list(range(START_NS + first, START_NS + end, step))

    def stamps(self, sensor):
        sensor = self.sensor(sensor)
        return self.ticks(sensor.rate_hz, sensor.offset_s)

    def map_from_base(self, stamp_ns):
        yaw = self.yaw_rate * seconds(stamp_ns)
        chord = self.speed_ms * seconds(stamp_ns) * np.sinc(yaw / 360)
        return MAP_FROM_START @ pose(yaw=yaw / 2) @ pose((chord, 0, 0), yaw / 2)

    def map_from(self, frame, stamp_ns):
        """`frame` is "map", "odom", "base_link" or a sensor (for a camera, its optical frame)."""
        if isinstance(frame, str) and frame in ("map", "odom"):
            return MAP_FROM_ODOM if frame == "odom" else np.eye(4)
        if isinstance(frame, str) and frame == "base_link":
            return self.map_from_base(stamp_ns)
        return self.map_from_base(stamp_ns) @ self.sensor(frame).mount

    def present(self, stamp_ns):
        return [t for t in self.things if t.since_s <= seconds(stamp_ns) < t.until_s]

    def cast(self, map_from_sensor, rays, stamp_ns):
        """Each ray's length (inf for the sky), and its index in `present` (-1 for no thing)."""
        down = -(map_from_sensor[2, :3].astype(np.float32) @ rays)
        lengths = np.full(len(down), np.inf, np.float32)
        np.divide(np.float32(map_from_sensor[2, 3]), down, out=lengths, where=down > 1e-6)
        hits = np.full(len(down), -1, np.int16)
        for index, thing in enumerate(self.present(stamp_ns)):
            box_from_sensor = np.linalg.inv(thing.map_from_box(stamp_ns)) @ map_from_sensor
            turn, origin = box_from_sensor[:3, :3], box_from_sensor[:3, 3:]
            half = np.array(thing.size)[:, None] / 2
            # For speed, only the rays that meet the box's bounding sphere.
            tangent2 = float((origin**2).sum() - (half**2).sum())
            along = (-origin.T @ turn)[0].astype(np.float32) @ rays
            near = np.flatnonzero(along > (tangent2**0.5 if tangent2 > 0 else -np.inf))
            with np.errstate(divide="ignore", invalid="ignore"):
                slabs = np.stack([-half - origin, half - origin]) / (turn @ rays[:, near])
            enter, leave = slabs.min(0).max(0), slabs.max(0).min(0)
            hit = (enter > 0) & (enter <= leave) & (enter < lengths[near])
            lengths[near[hit]], hits[near[hit]] = enter[hit], index
        return lengths, hits

    def _look(self, sensor, stamp_ns):
        return self.cast(self.map_from(sensor, stamp_ns), sensor.rays, stamp_ns)

    def image(self, camera, stamp_ns):
        """BGR pixels, before any encoding."""
        camera = self.sensor(camera)
        lengths, hits = self._look(camera, stamp_ns)
        # The texture is fixed to the ground, and fades before it would alias.
        where = (np.linalg.inv(MAP_FROM_START) @ self.map_from(camera, stamp_ns)).astype("f4")
        reach = np.minimum(lengths, 1000)
        x, y = where[:2, :3] @ camera.rays * reach + where[:2, 3:]
        texture = 22 * np.sin(1.3 * x) * np.sin(1.7 * y) + 10 * np.sin(7 * x + 5 * y)
        grey = (105 + texture / (1 + (reach / 25) ** 2)).astype(np.uint8)
        pixels = cv2.cvtColor(grey.reshape(camera.height, -1), cv2.COLOR_GRAY2BGR).reshape(-1, 3)
        pixels[np.isinf(lengths)] = SKY
        for index, thing in enumerate(self.present(stamp_ns)):
            pixels[np.flatnonzero(hits == index)] = COLOURS.get(thing.label, (255, 0, 0))
        return pixels.reshape(camera.height, camera.width, 3)

    def depth(self, camera, stamp_ns):
        """Metres along the optical axis; inf for the sky."""
        camera = self.sensor(camera)
        return (self._look(camera, stamp_ns)[0] * camera.rays[2]).reshape(camera.height, -1)

    def scan(self, lidar, stamp_ns):
        """Points in the LiDAR's own frame, their intensities, rings and indices in `present`."""
        lidar = self.sensor(lidar)
        lengths, hits = self._look(lidar, stamp_ns)
        kept = np.flatnonzero(lengths < lidar.range_m)
        points = (lidar.rays[:, kept] * lengths[kept]).T
        return points, np.where(hits[kept] < 0, 20, 120), kept % lidar.rings, hits[kept]

    def seen(self, camera, stamp_ns):
        """(id, label, xyxy around its pixels, distance from the camera) of each visible thing."""
        camera = self.sensor(camera)
        hits, found = self._look(camera, stamp_ns)[1], []
        for index, thing in enumerate(self.present(stamp_ns)):
            v, u = np.divmod(np.flatnonzero(hits == index), camera.width)
            if len(u):
                box = np.array([u.min(), v.min(), u.max() + 1, v.max() + 1], float)
                nearest = thing.nearest(self.map_from(camera, stamp_ns), stamp_ns)
                found.append((thing.id, thing.label, box, float(np.linalg.norm(nearest))))
        return found

    def around(self, stamp_ns):
        """(id, label, point nearest to base_link's origin, in base_link) of each thing."""
        base = self.map_from_base(stamp_ns)
        return [(t.id, t.label, t.nearest(base, stamp_ns)) for t in self.present(stamp_ns)]

    def write(self, path, **options):
        """Writes a bag and returns its path. See `bagfile.Recording` for the options."""
        import bagfile  # Late, so that a stack that only wants `find_things` starts quickly.

        return bagfile.Recording(self, path, **options).save()

    def write_nuscenes(self, path, layout="nuscenes"):
        import bagfile

        return bagfile.write_nuscenes(self, path, layout)


def find_things(image):
    """Boxes (xyxy from the first pixel's corner), scores and names in a BGR image."""
    blue, green, red = cv2.split(image)
    boxes, scores, names = [], [], []
    for name, own, other in (("car", red, green), ("person", green, red)):
        # Fog takes the colour away. Half of it is where JPEG's blurred edges truly lie.
        colour = cv2.subtract(own, cv2.max(other, blue))
        _, parts, stats, _ = cv2.connectedComponentsWithStats((colour > 120).astype(np.uint8))
        for part, (x, y, width, height, area) in enumerate(stats[1:], 1):
            if area >= 12:
                window = np.s_[y : y + height, x : x + width]
                boxes.append((x, y, x + width, y + height))
                scores.append(0.5 + 0.45 * colour[window][parts[window] == part].mean() / 255)
                names.append(name)
    return np.array(boxes, float).reshape(-1, 4), np.array(scores), names
