import os
import shutil
import subprocess
import sys
import zipfile

import yaml
from support import ROOT


def test_a_wheel_has_its_nodes_where_ros2_run_looks(tmp_path):
    unwanted = shutil.ignore_patterns(".*", "build", "runs", "bags", "test", "docs", "*.egg-info")
    clone = shutil.copytree(ROOT, tmp_path / "clone", symlinks=True, ignore=unwanted)
    build = [sys.executable, "setup.py", "-q", "bdist_wheel"]
    subprocess.run(build, cwd=clone, check=True, capture_output=True)
    with zipfile.ZipFile(next(clone.glob("dist/*.whl"))) as wheel:
        (entry,) = (own for own in wheel.infolist() if own.filename.endswith("/mufora_detector"))
        script = tmp_path / entry.filename.partition("/data/")[2]
        script.parent.mkdir(parents=True)
        script.write_bytes(wheel.read(entry))
        script.chmod(entry.external_attr >> 16)
    (tmp_path / "bin").mkdir()
    os.symlink(shutil.which("printenv"), tmp_path / "bin/mufora_detector")
    said = subprocess.check_output([tmp_path / "lib/mufora/mufora_detector", "HOME"], text=True)
    assert said.strip() == os.environ["HOME"]


def test_the_launch_file_needs_none_of_our_libraries():
    """It runs under ROS's own Python, which has PyYAML and no NumPy 2."""
    code = "import sys, mufora.options, mufora.ros.graph; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "cv2", "pydantic", "psutil", "tqdm", "rosbags", "rclpy"}


def test_the_container_stops_its_nodes_and_leaves_python_alone():
    (service,) = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"].values()
    assert service["stop_signal"] == "SIGINT"
    assert any(service["environment"]["XAUTHORITY"] in volume for volume in service["volumes"])
    assert "PATH=/opt/venv/" not in (ROOT / "docker/Dockerfile").read_text()
