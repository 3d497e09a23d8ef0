"""Metadata lives here, since a [project] table in pyproject.toml breaks colcon."""

import re
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NODES = ("replay", "detector", "fusion", "metrics", "weather", "restore")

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
    ],
    install_requires=[
        "av>=14",
        "embreex",
        "faster-coco-eval>=1.7",
        "huggingface-hub",
        "imageio-ffmpeg",
        "jinja2",
        "lz4",
        "matplotlib>=3.7",
        "mcap",
        "numpy>=1.23",
        "opencv-python-headless>=4.9",
        "openvino>=2025.1",
        "pandas>=2.1",
        "pillow",
        "psutil",
        "pydantic>=2.5",
        "python-dateutil",
        "python-neo-lzf",
        "pyyaml",
        "rosbags>=0.11",
        "scipy",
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
    entry_points={
        "console_scripts": [
            "mufora = mufora.cli:main",
            *(f"mufora_{node} = mufora.ros.nodes.{node}:main" for node in NODES),
        ]
    },
)
