"""A run stays on this host, and nothing of it or before it answers for the stack."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlparse

import psutil
import pytest
from support import STACK, eventually, scenario
from vision_msgs.msg import Detection2DArray

from mufora.cache import scratch_folder
from mufora.errors import RunError
from mufora.ros.dds import dds_environment, free_shared_memory
from mufora.ros.stack import Stack

SOURCED = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}
CONFIGURED = {
    "ROS_STATIC_PEERS": "vehicle.invalid",
    "ROS_DISCOVERY_SERVER": "vehicle.invalid",
    "CYCLONEDDS_URI": "mine.xml",
    "FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml",
}


@pytest.mark.parametrize("given", [{}, SOURCED, SOURCED | CONFIGURED])
@pytest.mark.parametrize("distro", ["", "humble", "jazzy", "kilted", "lyrical"])
def test_no_environment_opens_the_network(distro, given):
    given = given | {"ROS_DISTRO": distro}
    result, third = given | dds_environment(given), distro >= "kilted"
    assert result | dds_environment(result) == result
    assert not {"mine.xml", "vehicle.invalid"} & set(result.values())
    if distro == "humble":
        assert result["ROS_LOCALHOST_ONLY"] == "1"
    else:
        assert result["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    fast = Path(result[f"FAST{'DDS' if third else 'RTPS'}_DEFAULT_PROFILES_FILE"]).read_text()
    assert "<address>127.0.0.1</address>" in fast
    assert ("heartbeat_period" in fast, "heartbeatPeriod" in fast) == (third, not third)
    cyclone = Path(urlparse(result["CYCLONEDDS_URI"]).path).read_text()
    assert ("<NetworkInterface" in cyclone) == (distro != "humble")


def test_our_option_leaves_the_users_settings_alone_also_in_each_node():
    given = SOURCED | CONFIGURED
    result = given | dds_environment(given, network=True)
    assert result | dds_environment(result) == given | {"MUFORA_NETWORK": "1"}


WITH_A_LAN = """
set -e
ip link set lo up
ip link add name lan type veth peer name far
ip link set dev lan addrgenmode none
ip address add 192.0.2.1/24 dev lan
ip link set dev far up
ip link set dev lan up
ip route add default dev lan
"$@" >&2
ip -json -statistics link show dev lan
"""


@pytest.mark.parametrize("network", [False, True])
def test_a_sourced_ros_sends_nothing_to_the_lan(mufora, square_bag, network):
    """In a network namespace of its own, whose LAN is a cable that leads nowhere."""
    inside = ["unshare", "-rn", "sh", "-c", WITH_A_LAN, "sh"]
    if not shutil.which("unshare") or subprocess.run([*inside, "true"]).returncode:
        pytest.skip("needs network namespaces and `ip`")
    words = [sys.executable, "-m", "mufora", "replay", square_bag, "--sequence=dry", "--model=none"]
    words += ["--wait-for=/results", f"--stack={sys.executable} {STACK} prompt"]
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("FAST", "CYCLONE"))}
    output = subprocess.check_output(
        [*inside, *words, *["--network"] * network], env=plain | SOURCED
    )
    assert (json.loads(output)[0]["stats64"]["tx"]["packets"] > 0) == network


@pytest.mark.parametrize(
    ("megabytes", "code", "expected"),
    [(64, 0, "found 6 of 6"), (5, 2, "/dev/shm: its 5 MB leave no room")],
)
def test_a_small_dev_shm_works_or_is_named(mufora, dry_bag, megabytes, code, expected):
    mount = f'mount -t tmpfs -o size={megabytes}m tmpfs /dev/shm && exec "$@"'
    inside = ["unshare", "-rm", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*inside, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    words = [sys.executable, "-m", "mufora", "check", scenario(dry_bag, "hiccup")]
    done = subprocess.run([*inside, *words], capture_output=True, text=True)
    assert done.returncode == code
    assert expected in done.stdout + done.stderr


@pytest.mark.parametrize("ending", ["stopped", "exits"])
def test_a_descendant_in_its_own_session_ends_with_the_stack(tmp_path, ending):
    file = tmp_path / "pid"
    daemon = f"""(setsid env -i sh -c 'trap "" INT; echo $$ > {file}; exec sleep 600' &)"""
    stack = Stack(
        f"{daemon}; until [ -e {tmp_path}/end ]; do sleep 0.02; done; exit 3", tmp_path / "log"
    )
    process = psutil.Process(int(eventually(lambda: file.exists() and file.read_text())))
    if ending == "exits":
        (tmp_path / "end").touch()
        with pytest.raises(RunError, match="exited with code 3"):
            eventually(stack.require_alive, 10)
    stack.stop(lambda: True)
    assert not process.is_running()


def test_only_the_shared_memory_of_the_dead_is_freed(tmp_path):
    kept = {"fastrtps_live", "fastrtps_new", "fastrtps_port7411", "other"}
    for name in (*kept, "fastrtps_dead", "fastdds_dead"):
        for file in (tmp_path / name, tmp_path / f"{name}_el"):
            file.touch()
            os.utime(file, None if "new" in name else (0, 0))
    with (tmp_path / "fastrtps_live_el").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        free_shared_memory(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == kept | {f"{name}_el" for name in kept}


def test_only_the_unpacked_bags_of_the_dead_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("MUFORA_CACHE", str(tmp_path))
    with scratch_folder("unpacked") as live:
        (dead := tmp_path / "unpacked/dead").mkdir()
        for folder in (live, dead):
            os.utime(folder, (0, 0))
        with scratch_folder("unpacked"):
            assert (Path(live).exists(), dead.exists()) == (True, False)
    assert not list((tmp_path / "unpacked").iterdir())


def test_a_result_publisher_from_before_the_stack_is_refused(mufora, ros, square_bag):
    ros.node.create_publisher(Detection2DArray, "/results", 10)
    assert "observer publishes /results already" in mufora.refuses(
        "check", scenario(square_bag, "silent")
    )


def test_a_failure_is_no_pass_when_nobody_reads_the_output(mufora, dry_bag):
    check = mufora.start("check", scenario(dry_bag, "prompt --name=cat"), "--out=run")
    check.stdout.close()
    assert check.wait(120) == 1
    assert 'no result has the class \\"person\\"' in Path("run/run.json").read_text()
