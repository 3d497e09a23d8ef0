import json
import resource
import shutil
from pathlib import Path

import psutil
import pytest
from support import HALL_MODEL, ROOT, assert_same_rows, eventually, info, rows_written, table

from mufora.check.scenario import read_scenario
from mufora.options import Options, read_parameters

SWEEP = "benchmark", "--sequence=fog_10m,dry_light_10m", "--rain=20"


def test_every_option_has_a_default_and_survives_its_parameters():
    defaults = ROOT / "config/defaults.yaml"
    assert list(read_parameters(defaults)) == Options.names()
    assert Options.load(str(defaults)) == Options()
    options = Options.load(fog="30,100", sequence=["y", "1e3"], rate=2, remap="a:=b")
    assert Options.load(**options.as_parameters()) == options


def test_example_scenarios_are_valid():
    assert [len(read_scenario(file).requirements) for file in ROOT.glob("examples/*.yaml")] == [
        1
    ] * 3


def test_info_as_json(mufora, standin):
    listed = {s["name"]: s for s in json.loads(mufora("info", standin, "--json"))["sequences"]}
    for truth in json.loads((standin / "truth.json").read_text()):
        names = ("weather", "lighting", "rain_rate_mmh", "distance_m")
        assert [listed[truth["sequence"]][name] for name in (*names, "frames")] == [
            *map(truth.get, names),
            4,
        ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["info", "."], "nothing to play"),
        (["info", "--sequence=sunny*"], "matches none"),
        (["benchmark", "--fog=2"], "--fog 2: give a number of at least 5"),
        (["benchmark", "--threshold=nan"], "from 0 to 1"),
        (["benchmark", "--speed=2"], "--help"),
        (["report", "."], "has no run.json"),
        (["check", "gone.yaml"], "gone.yaml: no such file"),
    ],
)
def test_bad_input_gets_one_line(mufora, words, expected):
    assert expected in mufora.refuses(*words)


@pytest.mark.parametrize(
    ("name", "content", "words", "expected"),
    [
        ("big.yaml", 2**21, ["check"], "limit of 1 MiB"),
        ("big.csv", 2**33, ["info", "--weather-log"], "limit of 64 MiB"),
        ("big.json", 2**33, ["info"], "limit of 1024 MiB"),
        (
            "bomb.yaml",
            "a: &a [x, x]\n"
            + "".join(
                f"{'a' * (n + 1)}: &{'a' * (n + 1)} [*{'a' * n}, *{'a' * n}]\n"
                for n in range(1, 60)
            )
            + f"model: *{'a' * 60}\nrequirements: *{'a' * 60}",
            ["check"],
            "bomb.yaml",
        ),
        ("twice.yaml", "fog: 10\nFog: 20", ["info", "--config"], "line 2: Fog is set twice"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_limits_hold_under_a_memory_cap(mufora, name, content, words, expected):
    with Path(name).open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    said = mufora(
        *words,
        name,
        code=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert expected in said
    assert said.count("\n") == 1


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    import mufora

    return mufora.benchmark(
        "hall",
        HALL_MODEL,
        sequence="fog_10m,dry_light_10m",
        rain=20,
        out=tmp_path_factory.mktemp("whole"),
    ).folder


def test_a_killed_run_resumes_to_the_same_rows_and_a_finished_one_is_safe(mufora, whole):
    words = *SWEEP, "--model", HALL_MODEL, "--out=run"
    first = mufora.start(*words)
    rows_written("run", 10)
    first.kill()
    first.wait()
    assert info("run")["state"] == "running"
    with Path("run/detections.csv").open("a") as file:
        file.write("fog_10m,9,a,torn")
    assert "did not finish" in mufora("report", "run")
    assert "threshold" in mufora.refuses(*words, "--threshold=0.7")
    assert "resuming" in mufora(*words)
    assert_same_rows("run", whole)
    before = Path("run/frames.csv").read_bytes()
    assert "exists already" in mufora.refuses(*words)
    assert Path("run/frames.csv").read_bytes() == before


def test_another_threshold_gives_a_whole_new_run_and_leaves_the_first(mufora, whole):
    def contents(folder):
        return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}

    before = contents(shutil.copytree(whole, "run"))
    mufora("report", "run", "--threshold=0.8", "--out=strict")
    assert contents("run") == before
    assert info("strict")["settings"]["threshold"] == 0.8
    found = table("strict", "detections")
    assert found.score[found.matched].min() >= 0.8
    hits = [table(f, "summary").found.sum() for f in ("strict", "run")]
    assert table("strict", "labels").matched.sum() == hits[0] < hits[1]


def test_ray_gives_the_same_rows_though_a_worker_is_killed(mufora, whole):
    pytest.importorskip("ray")
    driver = mufora.start(*SWEEP, "--model", HALL_MODEL, "--out=run", "--workers=2")
    rows_written("run", 1)
    family = psutil.Process(driver.pid).children(recursive=True)
    listening = {
        c.laddr.ip for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN
    }
    next(p for p in family if "ray::Worker" in " ".join(p.cmdline())).kill()
    assert len(table("run")) < 68
    mufora.finish(driver)
    assert_same_rows("run", whole)
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    eventually(
        lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 20
    )
