"""The compiled loops, against the same formulas on whole arrays."""

import gc
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support import hall_frame, left, weathered, with_left

from mufora.depth.estimator import DepthEstimator
from mufora.frames import Lens
from mufora.frames.resizing import Widened, in_stripes, shrunk
from mufora.weather.camera import in_images
from mufora.weather.image_facts import noise_levels
from mufora.weather.light import Arrays
from mufora.weather.medium import Medium, Particles
from mufora.weather.streaks import Falling
from mufora.weather.veil import Veil
from mufora.weather.weather import Weather

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", [None, "cpu", pytest.param("cuda", marks=NO_GPU)])
@pytest.mark.parametrize(
    ("lighting", "medium"),
    [("light", Medium(20, patchiness=0.3)), ("dark", Medium(40, rain_mmh=30, snow_mmh=2))],
)
def test_numpy_and_torch_give_the_loops_pixels(monkeypatch, device, lighting, medium):
    frame = hall_frame(f"dry_{lighting}_10m")
    ours = left(weathered(frame, medium))
    monkeypatch.setattr(Veil, "by_rows", lambda veil, rng: veil.by_planes(rng, Arrays(device)))
    off = cv2.absdiff(ours, left(weathered(frame, medium)))
    assert off.max() <= 1
    assert off.mean() < 0.01 < 2 < cv2.absdiff(ours, left(frame)).mean()


@pytest.mark.parametrize("size", [(1, 1), (3, 1), (1, 700), (1100, 901)])
def test_an_image_of_any_shape_and_layout_gets_weather(size):
    frame, rng = hall_frame("dry_light_10m"), np.random.default_rng(0)
    image = rng.integers(100, size=(*size, 3), dtype=np.uint8).transpose(1, 0, 2)[..., ::-1]
    image.flags.writeable = False
    view = {"lens": None, "depth_m": np.full(size[::-1], 30.0)}
    frame = replace(frame, views={"left": frame.views["left"]}, stereo={})
    odd, plain = (
        left(in_images(with_left(frame, pixels=p, **view), Weather.steady(Medium(30, 20))))
        for p in (image, image.copy())
    )
    assert odd.shape == image.shape
    assert np.array_equal(odd, plain)


def test_noise_is_white_between_rows_and_colours():
    noise = Arrays().noise((900, 300), np.random.default_rng(0))
    assert noise.std() == pytest.approx(1, abs=0.01)
    for other in (np.roll(noise, 1, axis) for axis in range(3)):
        assert abs((noise * other).mean()) < 0.01


@pytest.mark.parametrize("shape", [(90, 160), (1216, 1936)])
def test_the_noise_is_measured_alike_at_any_size(shape):
    ramp = np.linspace(30, 220, shape[0])[:, None, None]
    image = np.random.default_rng(0).normal(ramp, 3, (*shape, 3)).round().astype(np.uint8)
    assert noise_levels(image) == pytest.approx(3, rel=0.1)


def test_streaks_hide_their_drops_area_also_across_stripes():
    lens, rng = Lens(2000, 600, 900, 900, 999.5, 299.5), np.random.default_rng(0)
    falling = Falling.draw([Particles.rain(20)], lens, np.array([0, 1.0, 0]), rng)
    cover, seen = falling.cover(lens, np.full((600, 2000), 99.0)), lens.pixels(falling.xyz)[0]
    areas = np.pi / 4 * (900 * falling.diameter_m / falling.xyz[2]) ** 2
    assert cover.sum() == pytest.approx(areas[seen].sum(), rel=0.03)
    by_row = cover.sum(axis=1).reshape(-1, 50).mean(axis=0)
    assert by_row.min() > 0.75 * by_row.mean()


def test_what_is_known_of_a_frame_goes_with_it():
    frame = DepthEstimator()(hall_frame("dry_light_10m"))
    frame = with_left(frame, pixels=left(frame).copy())
    in_images(frame, Weather.steady(Medium(30)))
    image = weakref.ref(left(frame))
    gc.disable()
    try:
        del frame
        assert image() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("size", [(7, 5), (64, 37), (333, 90)])
def test_blended_rows_are_a_bilinear_resize(size):
    planes = np.random.default_rng(0).random((2, 5, 7), np.float32)
    rows, upper, lower, weight = Widened.of(planes, size)
    blended = rows[upper] + (rows[lower] - rows[upper]) * weight[:, None, None]
    expected = [cv2.resize(plane, size) for plane in planes]
    assert np.allclose(blended.transpose(1, 0, 2), expected, atol=1e-5)


def test_shrinking_keeps_each_part_in_its_place():
    image = np.tile(np.linspace(0, 255, 1936), (1216, 1)).round().astype(np.uint8)
    expected = cv2.resize(image, (323, 203), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(shrunk(image, (323, 203)), expected).max() <= 1


def test_stripes_take_each_row_once_and_pass_an_error_on():
    counts = np.zeros(3001, int)
    in_stripes(lambda rows: np.add(counts[rows], 1, out=counts[rows]), (2000, 3001))
    assert (counts == 1).all()
    with pytest.raises(ZeroDivisionError):
        in_stripes(lambda rows: 1 / (rows.start - 1500), (2000, 3001))
