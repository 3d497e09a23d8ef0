"""`mufora limit` from end to end, on a simulated drive."""

import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import ROOT, info, scenario, source, table
from vehicle import Camera, Drive, Lidar, Thing, find_things

import mufora
from mufora.errors import InputError
from mufora.evaluate.levels import SCALES
from mufora.evaluate.run import read_run

NASTY = '=car<script>document.title="run"</script>'
STACK = f"{sys.executable} {ROOT / 'test/ros/vehicle_stack.py'}"
LIDAR_STACK = f"{STACK} lidar /lidar/top/points"


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    places = {"car": [(17, 8), (20, -9), (30, 7), (33, -6), (42, 0)], "person": [(12, 1.2)]}
    things = [Thing(f"{name}{xy}", name, xy) for name, own in places.items() for xy in own]
    drive = Drive(0.4, [Camera()], [Lidar(rings=64)], things, speed_ms=5, yaw_rate=0)
    return drive.write(tmp_path_factory.mktemp("limit") / "drive", labels="3d")


@pytest.fixture(scope="module")
def first(bag):
    return mufora.limit(bag, find_things, out=bag.with_name("first"))


def without_people(image):
    boxes, scores, names = find_things(image)
    kept = [i for i, name in enumerate(names) if name != "person"]
    return boxes[kept], scores[kept], [names[i] for i in kept]


def test_an_unlabelled_drive_gets_the_limits_of_a_sweep(bag, first, tmp_path):
    limits, facts = first.limits, info(first.folder)
    assert limits.groupby("label").object.nunique().to_dict() == {"car": 5, "person": 1}
    assert set(limits.bound) == {"exact"}
    assert facts["sightings"]["chosen"] < facts["sightings"]["all"] / 2
    assert facts["inferences"] == 4 + (table(first.folder).variant != "recorded").sum()
    levels = sorted({*limits.limit, *limits.lost_at})
    swept = mufora.benchmark(
        bag, find_things, labels=first.folder / "reference", fog=levels, out=tmp_path, fuse=False
    )
    hit = table(swept.folder, "labels").set_index(["frame", "object", "variant"]).matched
    for row in limits.itertuples():
        assert hit[row.frame, row.object, f"fog={row.limit:g}"]
        assert not hit[row.frame, row.object, f"fog={row.lost_at:g}"]
    assert first.sentences[0].startswith("cars at ")
    assert "model-labelled" in (first.folder / "report.html").read_text()


@pytest.mark.parametrize("reference", ["labels", "clear"])
def test_what_is_missed_in_clear_air_is_not_lost_to_weather(bag, tmp_path, reference):
    found = mufora.limit(bag, without_people, labels="/truth", reference=reference, out=tmp_path)
    people = found.limits.query("label == 'person'")
    assert set(people.bound) == ({"not_seen_clear"} if reference == "labels" else set())
    assert set(found.curves.label) == {"car"}


def test_both_ends_are_censored_and_new_false_alarms_are_counted(bag, first, tmp_path):
    (drive,) = source(bag).sequences
    clear = [drive.frame(index).views["front"].image for index in drive.indices]

    def fragile(image):
        if any(np.array_equal(image, other) for other in clear):
            return find_things(image)
        return [[0, 0, 9, 9]], [0.9], ["car"]

    lost = mufora.limit(bag, fragile, out=tmp_path / "a")
    assert set(lost.limits.bound) == {"lost_at_once"}
    assert "lost already in 1,000 m visibility" in lost.sentences[0]
    alarms = table(tmp_path / "a/tables", "new_alarms")
    assert alarms.new_alarms.sum() == alarms.frames.sum() > 0
    box = first.limits.sort_values("range_m").iloc[-1][["x1", "y1", "x2", "y2"]].tolist()
    constant = mufora.limit(bag, lambda image: ([box], [0.9], ["car"]), out=tmp_path / "b")
    assert set(constant.limits.bound) == {"always_found"}
    assert constant.sentences[0].startswith("Not to be trusted")
    assert not constant.holds


@pytest.mark.parametrize("weather", ["rain", "snow"])
def test_rain_and_snow_are_searched_in_their_rates(bag, tmp_path, weather):
    limits = mufora.limit(bag, find_things, vary=weather, frames=1, out=tmp_path).limits
    assert set(limits.weather) == {weather}
    assert set(limits.limit) <= set(SCALES[weather].levels)
    assert not (limits.lost_at <= limits.limit).any()


def test_a_search_resumes_and_refuses_another_detector(bag, tmp_path):
    state = {"left": 10**6, "score": 1}

    def detector(image):
        state["left"] -= 1
        if state["left"] < 0:
            raise KeyboardInterrupt
        boxes, scores, names = find_things(image)
        return boxes, scores * state["score"], names

    def search(out):
        return mufora.limit(squared, detector, labels="/truth", out=tmp_path / out)

    things = [Thing(str(i), "car", (15, 0), since_s=i / 10, until_s=(i + 1) / 10) for i in range(8)]
    squared = Drive(0.8, [Camera()], things=things, speed_ms=1).write(tmp_path / "b", labels="3d")
    whole = search("whole")
    state["left"] = info(whole.folder)["inferences"] - 3
    with pytest.raises(KeyboardInterrupt):
        search("cut")
    state.update(left=10**6, score=0.9)
    with pytest.raises(InputError, match="now gives other results"):
        search("cut")
    state["score"] = 1
    assert search("cut").limits.equals(whole.limits)
    assert len(table(tmp_path / "cut")) == len(table(whole.folder))


def test_ray_gives_the_same_limits(bag, first, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test"))
    assert mufora.limit(bag, find_things, workers=2, out=tmp_path).limits.equals(first.limits)


@pytest.mark.parametrize("command", [mufora.limit, mufora.benchmark])
@pytest.mark.parametrize("labels", ["none", "/truth"])
def test_a_baseline_names_the_class_that_is_worse(bag, tmp_path, command, labels):
    def run(name, detector, **options):
        weather = {} if command is mufora.limit else {"fog": 200}
        options |= weather | {"labels": labels, "frames": 1}
        return command(bag, {"best": detector}, out=tmp_path / name, **options)

    before = run("before", find_things).folder
    assert run("same", find_things, baseline=before, seed=1).holds
    assert not run("worse", without_people, baseline=before).holds
    verdict = info(tmp_path / "worse")["baseline"]["verdict"]
    assert "person loses" in verdict
    assert "car" not in verdict.partition(": ")[2]
    assert set(table(tmp_path / "worse/tables", "newly_lost").label) == {"person"}
    assert 'class="verdict fail"' in (tmp_path / "worse/report.html").read_text()


def test_a_baseline_is_held_in_the_frames_that_are_not_searched(bag, first, tmp_path):
    (drive,) = source(bag).sequences
    spared = next(i for i in drive.indices if drive.frame_name(i) not in set(first.limits.frame))
    blind_to = drive.frame(spared).views["front"].image

    def detector(image):
        return ([], [], []) if np.array_equal(image, blind_to) else find_things(image)

    found = mufora.limit(bag, detector, baseline=first.folder, out=tmp_path)
    assert "of its hits in clear air" in info(tmp_path)["baseline"]["verdict"]
    assert "Missed even in clear air" in found.sentences[0]
    assert len(table(tmp_path / "tables", "newly_lost")) == 6


def spraying(image):
    boxes, scores, names = find_things(image)
    more = [[20 * i, 0, 20 * i + 9, 9] for i in range(12)]
    return [*boxes, *more], [*scores, *[0.9] * 12], [*names, *["car"] * 12]


@pytest.mark.parametrize(
    ("detector", "options", "cause"),
    [
        (find_things, {"fog": 90}, "lacks fog=300"),
        (find_things, {"fog": 300, "classes": "cars,person"}, 'no "cars" to compare'),
        (spraying, {"fog": 300}, "12 more boxes a frame"),
    ],
)
def test_a_baseline_does_not_pass_on_what_was_not_compared(bag, tmp_path, detector, options, cause):
    mufora.benchmark(bag, find_things, fog=300, frames=1, out=tmp_path / "a")
    options = options | {"frames": 1, "baseline": tmp_path / "a"}
    assert not mufora.benchmark(bag, detector, out=tmp_path / "b", **options).holds
    assert cause in info(tmp_path / "b")["baseline"]["verdict"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fog": 30}, "the search chooses the weather"),
        ({"model": ["detr", "yolo11n"]}, "takes one model"),
        ({"tile": [320, 640]}, "one --dehaze and one --tile"),
        ({"stack": "true", "model": "none"}, "needs --wait-for"),
        ({"wait_for": "/a"}, "needs --stack"),
        ({"stack": "true", "wait_for": "/a", "model": "none", "workers": 2}, "one ROS graph"),
        ({"realtime": True}, "needs lockstep"),
        ({"keep": "100%"}, "above 0 and below 1"),
        ({"reference": "labels"}, "has no labels"),
        ({"recorded_weather": "fog"}, "no frame in clear air"),
        ({"baseline": True, "vary": "rain"}, "varied fog"),
        ({"baseline": True, "sensor_model": "vlp16"}, "made otherwise"),
        ({"baseline": True, "reference": "labels"}, "drop --reference"),
    ],
)
def test_refusals(bag, first, tmp_path, options, cause):
    options = options | ({"baseline": first.folder} if "baseline" in options else {})
    with pytest.raises(InputError, match=cause):
        mufora.limit(bag, **{"model": find_things, "out": tmp_path} | options)


def test_a_search_is_no_baseline_for_a_benchmark(bag, first, tmp_path):
    with pytest.raises(InputError, match="of another kind"):
        mufora.benchmark(bag, find_things, baseline=first.folder, out=tmp_path)


def test_report_takes_another_share_but_no_other_threshold(mufora, first):
    assert "80%" in mufora("report", first.folder, "--keep=80%", "--out=again")
    assert Path("again/report.html").read_text().count('class="card ') == len(first.limits)
    assert "run `mufora limit` anew" in mufora.refuses("report", first.folder, "--threshold=0.7")


def test_a_cards_command_replays_its_moment(mufora, first):
    entry = info(first.folder)["evidence"][-1]
    *words, loop, viewer = shlex.split(entry["command"])
    assert (loop, viewer) == ("--loop", "--viewer=rviz")
    mufora(*words[1:], "--out=moment", "--video=moment.mp4")
    row, frames = first.limits.iloc[entry["row"] - 1], table("moment")
    assert (frames.frame.tolist(), frames.added_fog_m.tolist()) == ([row.frame], [row.lost_at])


def test_a_lidar_stack_through_ros_without_labels(mufora, tmp_path):
    things = [Thing("near", "car", (12, 3)), Thing("behind", "car", (-14, 0))]
    bag = Drive(0.3, [], things=things, speed_ms=2).write(tmp_path / "bag")
    said = mufora("limit", bag, "--stack", LIDAR_STACK, "--wait-for=/results", "--out=run")
    limits = table("run", "limits")
    assert (set(limits.sensor), set(limits.bound)) == ({"vehicle"}, {"exact"})
    assert limits.object.nunique() == 2
    assert (limits.limit / limits.range_m).between(1.2, 5).all()
    assert "uncalibrated for the lidar" in said
    assert len(list(Path("run/objects").iterdir())) == len(limits) == 6


def test_a_frozen_stack_has_no_limit(mufora, dry_bag):
    stack = yaml.safe_load(Path(scenario(dry_bag, "constant")).read_text())["stack"]
    said = mufora("limit", dry_bag, "--stack", stack, "--wait-for=/results", code=1)
    assert "frozen or constant" in said


def test_check_gates_an_unlabelled_drive_only_when_asked(mufora, bag):
    asked = {"class": "car", "within_m": 20, "min_detection_rate": "75%"}
    stack = f"{STACK} cameras /camera/front/image_rect"
    file = scenario(bag, requirement=asked, stack=stack, fog=[1000])
    assert "`reference: clear`" in mufora.refuses("check", file)
    said = mufora("check", file, "--reference=clear", "--out=run")
    assert "PASSED" in said
    assert "on model-labelled objects" in said
    assert read_run(Path("run")).labels.object.nunique() == 6
    same = {"stack": stack, "reference": "clear"}
    file = scenario(bag, requirement=asked, fog=[1000], threshold=0.99, **same)
    assert "FAIL  the baseline" in mufora("check", file, "--baseline=run", code=1)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 375])
def test_a_reader_picks_objects_in_a_browser(bag, tmp_path, width, browser_page):
    def detector(image):
        boxes, scores, names = find_things(image)
        return boxes, scores, [NASTY if name == "car" else name for name in names]

    found = mufora.limit(bag, detector, frames=1, out=tmp_path / "run")
    page, requests = browser_page(found.folder, width)
    assert page.locator(".finding").first.inner_text() == found.sentences[0]
    assert page.locator(".finding").first.bounding_box()["y"] < 150
    shown = page.locator(".card:visible")
    assert shown.count() == 6
    page.locator("label", has_text="people").click()
    assert shown.count() == 1
    assert shown.locator(".captions span").count() == 3
    assert shown.locator("img").evaluate("image => image.naturalWidth") == 720
    page.locator("label", has_text="20 to 30 m").click()
    assert shown.count() == 0
    page.locator("label", has_text="all").first.click()
    assert shown.count() == found.limits.range_m.between(20, 30).sum()
    assert page.locator("script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(requests) == 1
