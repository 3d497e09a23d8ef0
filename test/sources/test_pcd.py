from contextlib import suppress

import numpy as np
import pytest

from mufora.errors import InputError
from mufora.sources.pcd import parse_pcd, read_pcd

HEADER = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA {1}\n"


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("pypcd4/ascii_with_empty_points", (0,)),
        ("pypcd4/ascii_multi_count", (8,)),
        ("pypcd4/ascii_organized", (2, 4)),
        ("pypcd4/ascii_with_underscore", (213,)),
        ("pypcd4/binary_compressed_organized", (2, 4)),
        ("pcl/bunny", (397,)),
        ("pcl/colored_cloud", (1000, 1)),
        ("pcl/cturtle", (167_198,)),
    ],
)
def test_real_files(data, name, shape):
    cloud = read_pcd(data / f"pcd/{name}.pcd")
    assert cloud.shape == shape
    assert "_" not in cloud.dtype.names


def test_three_encodings_of_one_cloud_agree(data):
    text, *others = (
        read_pcd(data / f"pcd/pypcd4/{name}.pcd")
        for name in ("ascii", "binary", "binary_compressed")
    )
    for other in others:
        assert all(np.array_equal(text[axis], other[axis]) for axis in "xyz")


@pytest.mark.parametrize("count", [5, 19_000_000, 10**12, -1])
@pytest.mark.parametrize("kind", ["ascii", "binary", "binary_compressed"])
def test_a_header_that_lies_is_refused(tmp_path, count, kind):
    (tmp_path / "a.pcd").write_text(HEADER.format(count, kind) + "1 2 3\n4 5 6\n")
    with pytest.raises(InputError, match=r"a\.pcd: broken PCD"):
        read_pcd(tmp_path / "a.pcd")


@pytest.mark.parametrize("name", ["ascii_multi_count", "binary", "binary_compressed"])
def test_damage_never_crashes(data, name):
    content, rng, survived = (
        (data / f"pcd/pypcd4/{name}.pcd").read_bytes(),
        np.random.default_rng(0),
        0,
    )
    for _ in range(1500):
        damaged = bytearray(content[: rng.integers(1, 3 * len(content))])
        for place in rng.integers(min(len(damaged), 260), size=rng.integers(3)):
            damaged[place] = rng.choice(list(b"0123456789 -\n\xffxF_"))
        with suppress(ValueError):
            survived += set("xyz") <= set(parse_pcd(bytes(damaged)).dtype.names)
    assert 0 < survived < 1500
