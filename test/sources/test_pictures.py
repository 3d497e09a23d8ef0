"""What camera drivers publish: encodings, bit depths and video."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support import PERIOD_NS, START_NS, assert_same_rows, source, table, write_bag

from mufora.errors import InputError
from mufora.messages import cdr
from mufora.messages.images import read_image, with_pixels

TOPIC = "/camera/image_raw"
VIDEO_TYPES = {
    "foxglove_msgs/msg/CompressedVideo": "builtin_interfaces/Time timestamp\nstring frame_id\n"
    "uint8[] data\nstring format",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": "std_msgs/Header header\nint32 width\n"
    "int32 height\nstring encoding\nuint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data",
}
FOXGLOVE, PACKET = VIDEO_TYPES


def scene(index=0):
    """Smooth colours, a white patch that drifts, and grey 10 x `index` in a corner."""
    rows, columns = np.mgrid[:48, :96]
    image = np.dstack([40 + columns, 160 - 2 * rows, 60 + rows + columns]).astype(np.uint8)
    image[20:40, 20 + 2 * index : 32 + 2 * index], image[:16, :16] = 255, 10 * index
    return image


def number_of(image):
    return round(image[4:12, 4:12].mean() / 10)


def mosaic(bgr, pattern):
    rows, columns = np.indices(bgr.shape[:2])
    colours = np.array(["bgr".index(letter) for letter in pattern])
    return bgr[rows, columns, colours[rows % 2 * 2 + columns % 2]]


def raw(pixels, encoding, index=0, height=48, step=None, big=False):
    data = np.ascontiguousarray(pixels).ravel().view(np.uint8)
    header = cdr.header(START_NS + index * PERIOD_NS, "camera")
    return cdr.new(cdr.IMAGE, header, height, 96, encoding, big, step or len(data) // 48, data)


def compressed(data, form, index=0):
    header = cdr.header(START_NS + index * PERIOD_NS, "camera")
    return cdr.new("sensor_msgs/msg/CompressedImage", header, form, np.frombuffer(data, np.uint8))


def by_ffmpeg(form):
    planes = av.VideoFrame.from_ndarray(scene(), "bgr24").reformat(format=form).planes
    widths = {"nv24": (96, 192), "uyvy422": (192,), "yuyv422": (192,)}.get(form, (96, 96))
    rows = (np.frombuffer(p, np.uint8).reshape(p.height, -1) for p in planes)
    return np.concatenate([own[:, :w].ravel() for own, w in zip(rows, widths, strict=True)])


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
MESSAGES = {
    **{f"bayer_{p}8": raw(mosaic(scene(), p), f"bayer_{p}8") for p in PATTERNS},
    "bayer 16": raw(mosaic(scene(), "grbg").astype("<u2") * 257, "bayer_grbg16"),
    "big-endian": raw((scene().astype("u2") << 8).astype(">u2"), "bgr16", big=True),
    "16UC3": raw(scene().astype("<u2") * 257, "16UC3"),
    "rgba16": raw(cv2.cvtColor(scene(), cv2.COLOR_BGR2RGBA).astype("<u2") * 257, "rgba16"),
    **{name: raw(by_ffmpeg(name), name, step=96) for name in ("nv12", "nv21", "nv24")},
    "nv12, counted into its step": raw(by_ffmpeg("nv12"), "nv12"),
    "nv12, counted into its height": raw(by_ffmpeg("nv12"), "nv12", height=72, step=96),
    "uyvy": raw(by_ffmpeg("uyvy422"), "uyvy"),
    "yuyv": raw(by_ffmpeg("yuyv422"), "yuv422_yuy2"),
    "bare format": compressed(png(scene()), "png"),
    "turned to BGR": compressed(png(scene()), "rgb8; png compressed bgr8"),
    "left as RGB": compressed(png(scene()[..., ::-1]), "rgb8; png compressed rgb8"),
    "mosaic": compressed(png(mosaic(scene(), "gbrg")), "bayer_gbrg8; png compressed "),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_each_encoding_shows_the_picture_and_takes_another(name):
    message, other = MESSAGES[name], scene(3)[::-1]
    assert np.median(np.abs(read_image(message).astype(int) - scene()).max(axis=2)) <= 3
    changed = with_pixels(message, other)
    assert np.median(np.abs(read_image(changed).astype(int) - other).max(axis=2)) <= 3
    assert changed.__msgtype__ != cdr.IMAGE or len(changed.data) == len(message.data)


def store_with_videos(ros1=False):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    for name, text in VIDEO_TYPES.items():
        text = text.replace("builtin_interfaces/Time", "time") if ros1 else text
        store.register(get_types_from_msg(text, name))
    return store


def bag(path, messages):
    store, kind = store_with_videos(ros1 := path.suffix == ".bag"), messages[0].__msgtype__
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8) as writer:
        topic = writer.add_connection(TOPIC, kind, typestore=store)
        for index, message in enumerate(messages):
            data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind)
            writer.write(topic, START_NS + index * PERIOD_NS, data)
    return path


def images_of(path, **options):
    (sequence,) = source(path, **options).sequences
    frames = map(sequence.frame, sequence.indices)
    return [next((view.image for view in frame.views.values()), None) for frame in frames]


def wide(bits, brightness, index):
    grey = cv2.cvtColor(scene(), cv2.COLOR_BGR2GRAY) * brightness
    return raw((grey * (2**bits - 1) / 255).astype("<u2"), "mono16", index)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_depth_is_decided_per_stream_so_that_night_stays_dark(tmp_path, bits):
    path = bag(tmp_path / "bag", [wide(bits, 0.06, 0), wide(bits, 1.0, 1), wide(bits, 0.06, 2)])
    assert [int(image.max()) for image in images_of(path)] == [15, 255, 15]
    foggy = write_bag(source(path), tmp_path / "again")
    assert [int(image.max()) for image in images_of(foggy)] == [15, 255, 15]


def test_a_few_hot_pixels_do_not_darken_a_stream(tmp_path):
    for brightness in (1.0, 0.6):
        message = wide(12, brightness, 0)
        message.data[:8] = 255
        path = bag(tmp_path / f"bag{brightness}", [message])
        if brightness == 1:
            assert images_of(path)[0][30, 25].tolist() == [255] * 3
        else:
            with pytest.raises(InputError, match="--image-bits"):
                source(path)


def test_a_depth_that_the_images_do_not_show_is_asked_for(tmp_path):
    path = bag(tmp_path / "bag", [wide(12, 0.6, 0)])
    with pytest.raises(InputError, match="--image-bits"):
        source(path)
    assert images_of(path, image_bits=12)[0].max() == 153
    frame = source(path, image_bits=10).sequences[0].frame(0)
    assert "more than its stream's 10 bits" in frame.problems[0]


def packets(codec, count=18, **settings):
    encoder = av.CodecContext.create({"h264": "libx264", "h265": "libx265"}[codec], "w")
    encoder.width, encoder.height, encoder.pix_fmt = 96, 48, "yuv420p"
    encoder.time_base = Fraction(1, 10)
    own = {"keyint": 6, "min-keyint": 6, "scenecut": 0, "bframes": 0, "qp": 12} | settings
    own |= {"log-level": "none"} if codec == "h265" else {}
    encoder.options = {f"x{codec[1:]}-params": ":".join(f"{k}={v}" for k, v in own.items())}
    frames = [av.VideoFrame.from_ndarray(scene(index), "bgr24") for index in range(count)]
    for index, frame in enumerate(frames):
        frame.pts = index
    return [bytes(packet) for frame in (*frames, None) for packet in encoder.encode(frame)]


def video(path, codec, data, kind=None):
    types = store_with_videos().types

    def message(index, own):
        plain = compressed(own, codec, index)
        if kind == FOXGLOVE:
            return types[kind](plain.header.stamp, "/camera", plain.data, codec)
        if kind == PACKET:
            return types[kind](
                plain.header, 96, 48, f"libx{codec[1:]}", index, 0, False, plain.data
            )
        return plain

    return bag(path, [message(index, own) for index, own in enumerate(data) if own])


def numbers(path):
    return [None if image is None else number_of(image) for image in images_of(path)]


@pytest.mark.parametrize(
    ("codec", "kind", "name", "settings"),
    [
        ("h264", None, "bag", {}),
        ("h264", FOXGLOVE, "bag", {"bframes": 2, "b-adapt": 0}),
        ("h264", FOXGLOVE, "ros1.bag", {"cqm": "jvt", "slices": 2}),
        ("h264", PACKET, "bag", {"bframes": 3, "b-adapt": 0, "open-gop": 1}),
        ("h265", None, "bag", {"open-gop": 0}),
        ("h265", PACKET, "bag", {"bframes": 3, "b-adapt": 0, "open-gop": 1}),
    ],
)
def test_video_gives_each_picture_in_any_order(tmp_path, codec, kind, name, settings):
    (sequence,) = source(video(tmp_path / name, codec, packets(codec, **settings), kind)).sequences
    assert (sequence.stamps_ns == START_NS + PERIOD_NS * np.arange(18)).all()
    (stream,) = sequence.images.values()
    order = [*range(18), *np.random.default_rng(0).permutation(18).tolist()]
    assert [number_of(stream.load(index)) for index in order] == order
    assert stream.frame_id == "camera"


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_no_picture_is_made_up_after_a_loss_or_before_a_keyframe(tmp_path, codec):
    data = packets(codec, **{"open-gop": 0})
    data[0] = data[8] = b""
    path = video(tmp_path / "bag", codec, data)
    assert numbers(path) == [6, 7, None, None, None, *range(12, 18)]
    assert "5 images come before" in source(path).problems[0]


def test_a_video_without_a_keyframe_says_so(tmp_path):
    path = video(tmp_path / "bag", "h264", packets("h264")[1:5])
    assert "no keyframe" in source(path).sequences[0].frame(0).problems[0]


def test_video_is_scored_alike_by_both_drivers_and_converts_to_video(mufora, tmp_path):
    path = video(tmp_path / "bag", "h264", packets("h264", 8, bframes=2), FOXGLOVE)
    (tmp_path / "model.py").write_text(
        "def detect(image): return [[0, 0, 1 + image[4:12, 4:12].mean(), 9]], [0.9], ['car']"
    )
    for command in ("benchmark", "replay"):
        mufora(command, path, "--model=model:detect", f"--out={command}")
    assert_same_rows("benchmark", "replay")
    assert (table("replay", "detections").x2 / 10).round().tolist() == list(range(8))
    again = source(write_bag(source(path), tmp_path / "again"))
    assert {topic.name: topic.type for topic in again.topics}[TOPIC] == FOXGLOVE
    for before, after in zip(images_of(path), images_of(tmp_path / "again"), strict=True):
        assert np.array_equal(before, after)


def test_a_killed_ros1_recording_plays(tmp_path):
    path = video(tmp_path / "drive.bag", "h264", packets("h264"), FOXGLOVE)
    content = path.read_bytes()
    start = content.index(b"index_pos=") + len("index_pos=")
    index = int.from_bytes(content[start : start + 8], "little")
    path.unlink()
    (tmp_path / "drive.bag.active").write_bytes(
        content[:start] + bytes(8) + content[start + 8 : index]
    )
    assert numbers(tmp_path) == numbers(tmp_path / "drive.bag.active") == list(range(18))
