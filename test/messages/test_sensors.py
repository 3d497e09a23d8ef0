import io

import cv2
import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

from mufora.errors import InputError
from mufora.frames.arrays import make_cloud
from mufora.frames.frame import Undecoded, View
from mufora.frames.poses import pose
from mufora.frames.transforms import Transforms
from mufora.messages import cdr
from mufora.messages.clouds import read_cloud, with_layout, write_cloud
from mufora.messages.images import checked_image, read_image, with_pixels
from mufora.messages.transforms import add_message, write_transforms
from mufora.messages.weather import read_reading, write_reading

BGR = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8)


def image(pixels, encoding, padding=0, height=4):
    rows = np.pad(pixels.reshape(4, -1).view(np.uint8), ((0, 0), (0, padding)))
    return cdr.new(cdr.IMAGE, cdr.header(0), height, 5, encoding, 0, rows.shape[1], rows.ravel())


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("bgr8", BGR),
        ("rgb8", BGR[..., ::-1]),
        ("bgra8", np.dstack([BGR, BGR[..., 0]])),
        ("rgb16", BGR[..., ::-1].astype("<u2") * 257),
    ],
)
def test_the_same_picture_from_any_encoding(encoding, pixels, padding):
    assert np.array_equal(read_image(image(np.ascontiguousarray(pixels), encoding, padding)), BGR)


def test_bayer_red_is_red():
    mosaic = np.zeros((4, 5), np.uint8)
    mosaic[::2, ::2] = 200
    assert read_image(image(mosaic, "bayer_rggb8"))[2, 2].tolist() == [0, 0, 200]


@pytest.mark.parametrize("message", [image(BGR, "bgr8", height=4000), image(BGR, "nv99")])
def test_a_bad_image_is_named(message):
    with pytest.raises(InputError, match="an image"):
        read_image(message)


@pytest.mark.parametrize("seed", range(10))
def test_clouds_are_read_by_their_layout(seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(["x", "y", "z", "intensity", "ring"]).tolist()
    kinds = [{"intensity": "u4", "ring": "u2"}.get(name, "f4") for name in names]
    layout = np.dtype(
        {"names": names, "formats": kinds, "offsets": np.arange(5) * 7, "itemsize": 40}
    )
    cloud = np.zeros((2, 3) if seed % 2 else 6, layout)
    for name in names:
        cloud[name] = rng.integers(100, size=cloud.shape)
    message = cdr.load(write_cloud(cdr.header(1), cloud), cdr.CLOUD)
    assert np.array_equal(read_cloud(message), cloud)
    message.width += 1
    with pytest.raises(InputError, match="claims"):
        read_cloud(message)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([0, 1024, 60_000], "u4"), [0, 128, 255]),
        (np.array([0, 0.5, 1], "f4"), [0, 128, 255]),
        (np.array([0, 7, 255], "u1"), [0, 7, 255]),
    ],
)
def test_intensity_is_scaled_and_clipped_not_wrapped(values, expected):
    cloud = make_cloud(np.ones((3, 3)), intensity=values)
    assert with_layout(cloud, np.dtype([("intensity", "u1")]))["intensity"].tolist() == expected


def test_humbles_shorter_range_is_read():
    assert read_reading(
        cdr.load(write_reading("visibility", cdr.header(5), 30.0)[:-4], cdr.RANGE)
    ) == (5, 30)


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_survives_its_message(seed):
    a, b, c = (
        pose(Rotation.random(random_state=seed * 3 + i).as_matrix(), (i, 2, seed)) for i in range(3)
    )
    copy, edges = Transforms(), [("a", "root", a), ("b", "a", b), ("c", "root", c)]
    add_message(copy, write_transforms(0, edges), static=True)
    np.testing.assert_allclose(copy.lookup("c", "b"), np.linalg.inv(c) @ a @ b, atol=1e-9)
    assert copy.lookup("c", "elsewhere") is None


@pytest.mark.parametrize("kept", [1, 0.99, 0.5, 0.1, 0.01])
def test_checking_a_jpeg_fails_where_reading_it_does(kept):
    image = np.random.default_rng(0).integers(256, size=(45, 70, 3), dtype=np.uint8)
    content = cv2.imencode(".jpg", image)[1].ravel()
    data = content[: int(kept * len(content))]
    message = cdr.new(cdr.COMPRESSED_IMAGE, cdr.header(0), "jpeg", data)
    try:
        expected = read_image(message)
    except InputError:
        assert kept < 1
        with pytest.raises(InputError, match="broken or cut-off"):
            checked_image(message)
    else:
        view = View(0, checked_image(message))
        assert isinstance(view.pixels, Undecoded)
        assert view.size == (70, 45)
        assert np.array_equal(view.image, expected)


def jpeg_message(change=lambda content: content, orientation=1):
    image = np.random.default_rng(0).integers(256, size=(90, 140, 3), dtype=np.uint8)
    content, exif = io.BytesIO(), PIL.Image.Exif()
    exif[0x112] = orientation
    PIL.Image.fromarray(image).save(content, "JPEG", exif=exif)
    data = np.frombuffer(change(content.getvalue()), np.uint8)
    return cdr.new(cdr.COMPRESSED_IMAGE, cdr.header(0), "jpeg", data)


@pytest.mark.parametrize("read", [read_image, checked_image])
def test_a_jpeg_with_a_hole_is_broken_and_one_with_padding_is_not(read):
    with pytest.raises(InputError, match="broken"):
        read(jpeg_message(lambda content: content[:3000] + content[4400:]))
    padded = jpeg_message(lambda content: content[:-2] + bytes(40) + content[-2:])
    assert np.array_equal(View(0, read(padded)).image, read_image(jpeg_message()))


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_messages_exif_data_is_kept_and_turns_nothing(orientation):
    message = jpeg_message(orientation=orientation)
    assert np.array_equal(read_image(message), read_image(jpeg_message()))
    changed = with_pixels(message, read_image(message) // 2)
    assert PIL.Image.open(io.BytesIO(changed.data)).getexif()[0x112] == orientation
