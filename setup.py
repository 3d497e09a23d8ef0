"""Metadata lives here, since a [project] table in pyproject.toml breaks colcon."""

import re
import sys
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NODES = ("replay", "detector", "fusion", "metrics", "weather", "restore", "rviz")
SCRIPTS = {"mufora": "mufora.cli", **{f"mufora_{n}": f"mufora.ros.nodes.{n}" for n in NODES}}


def for_ros2_run() -> list[tuple[str, list[str]]]:
    """It looks in lib/mufora. colcon puts the scripts there, but a wheel puts them in bin."""
    if "bdist_wheel" not in sys.argv:
        return []
    files = [Path("build/ros2_run", name) for name in SCRIPTS]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'#!/bin/sh\nexec "$(dirname "$0")/../../bin/{file.name}" "$@"\n')
        file.chmod(0o755)
    return [("lib/mufora", list(map(str, files)))]


setup(
    name="mufora",
    version=re.findall(r'__version__ = "(.*)"', Path("src/mufora/__init__.py").read_text())[0],
    description="Tells at what visibility, rain rate and distance a perception stack stops seeing",
    license="Apache-2.0",
    python_requires=">=3.10",
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={"mufora": ["py.typed", "config/*.*", "config/*/*", "report/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/mufora"]),
        ("share/mufora", ["package.xml"]),
        ("share/mufora/launch", glob("launch/*.launch.py")),
        ("share/mufora/config", glob("config/*.*")),
        ("share/mufora/config/sensors", glob("config/sensors/*")),
        ("share/mufora/config/profiles", glob("config/profiles/*")),
        *for_ros2_run(),
    ],
    install_requires=[
        "av>=14",
        "embreex",
        "huggingface-hub",
        "imageio-ffmpeg",
        "jinja2",
        "lz4",
        "matplotlib>=3.7",
        "mcap",
        "numba>=0.62",
        "numpy>=1.23",
        "opencv-python-headless>=4.9",
        "openvino>=2025.1",
        "pandas>=2.1",
        "packaging>=24",  # colcon needs it beside the setuptools that torch brings.
        "pillow>=10.1",
        "psutil",
        "pyarrow>=15",
        "pydantic>=2.5",
        "python-dateutil",
        "python-neo-lzf",
        "pyyaml",
        "rosbags>=0.11",
        "scipy",
        "simplejpeg>=1.8",
        "timm",
        "torch>=2.9",
        "torchvision",
        "tqdm",
        "transformers>=5.17,<6",
        "trimesh>=5",
        "zstandard",
    ],
    extras_require={
        "yolo": ["ultralytics-opencv-headless>=8.4.190"],
        "rerun": ["rerun-sdk>=0.27"],
        "ray": ["ray"],
        "learn": ["diffusers", "peft"],
    },
    entry_points={"console_scripts": [f"{name} = {code}:main" for name, code in SCRIPTS.items()]},
)
