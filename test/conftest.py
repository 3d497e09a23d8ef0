import itertools
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import ROOT, SHARED, Mufora, squares, write_bag
from vehicle import Drive

from mufora.ros.dds import dds_environment, free_shared_memory

os.environ.pop("MUFORA_NETWORK", None)
os.environ.setdefault("MUFORA_CACHE", str(ROOT / ".pytest_cache/mufora"))
os.environ.update(dds_environment(os.environ))
for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUFORA_ROOT"):
    os.environ.pop(name, None)
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_DOMAINS = itertools.cycle(range(20 + _WORKER % 4, 100, 4))


@pytest.fixture(scope="session", autouse=True)
def _free_shared_memory():
    """Each node that a test kills leaves 64 MB behind."""
    yield
    free_shared_memory()


@pytest.fixture(scope="session")
def data() -> Path:
    if not SHARED.is_dir():
        pytest.skip(f"needs the public test data in {SHARED}")
    return SHARED / "data"


@pytest.fixture(scope="session")
def yolo(data):
    return data / "models/yolo11n-dequantized.pt"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """An untrained YOLO, which reports something everywhere."""
    from tiny_models import yolo

    return yolo(tmp_path_factory.mktemp("tiny") / "tiny.pt")


@pytest.fixture(scope="session")
def standin(data, tmp_path_factory):
    """A tree in the archive's layout, from KITTI's images and MuFoRa's calibration and logs."""
    tree = tmp_path_factory.mktemp("standin") / "data"
    subprocess.run([sys.executable, SHARED / "tools/make_standin.py", tree], check=True)
    return tree


@pytest.fixture(scope="session")
def square_bag(tmp_path_factory):
    return write_bag(squares(), tmp_path_factory.mktemp("squares") / "bag")


@pytest.fixture(scope="session")
def dry_bag(tmp_path_factory):
    return write_bag(squares(weathers=["dry"]), tmp_path_factory.mktemp("dry") / "bag")


@pytest.fixture(scope="session")
def drive_bag(tmp_path_factory):
    """`vehicle.Drive()`, with its labels in 3D on /truth."""
    return Drive().write(tmp_path_factory.mktemp("drive") / "drive", labels="3d")


@pytest.fixture
def mufora(tmp_path, monkeypatch):
    """Runs commands in a folder and a ROS domain of the test's own."""
    monkeypatch.setenv("ROS_DOMAIN_ID", str(next(_DOMAINS)))
    monkeypatch.chdir(tmp_path)
    runner = Mufora()
    yield runner
    for process in runner.started:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=5)
        process.kill()


@pytest.fixture
def ros(mufora):
    from observer import Observer

    observer = Observer()
    yield observer
    observer.close()


@pytest.fixture
def browser_page(tmp_path):
    """Opens a run's report, apart from its folder. Also gives all that the page has requested."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)

        def open_report(folder, width):
            page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(Path(shutil.copy(folder / "report.html", tmp_path)).as_uri())
            return page, requests

        yield open_report
