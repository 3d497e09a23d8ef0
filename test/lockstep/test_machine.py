"""Lockstep against simulated stacks."""

import random

import pytest
from simulation import Node, World, recording

from mufora.errors import InputError, RunError
from mufora.lockstep.topology import Topology
from mufora.playback.results import Result


def images_ms(rows):
    return [row and dict(row[0])["/image"] for row in rows]


def detector(output="/results", **habits):
    return Node("/detector", habits.pop("inputs", ("/image",)), output, **habits)


def tracked(period_ms=70, **habits):
    tracker = Node("/tracker", ("/boxes",), "/results", period_ms, "now")
    return [detector("/boxes", **habits), tracker]


def random_stack(seed):
    """Each node is triggered by the one before, and also reads sensors and other nodes."""
    chance, nodes, topics = random.Random(seed), [], ["/image"]
    for number in range(size := chance.randint(1, 5)):
        sides = [topic for topic in ("/scan", "/imu") if chance.random() < 0.3]
        output = "/results" if number == size - 1 else f"/topic{number}"
        stamp = chance.choice(["input", "input", "now"])
        nodes.append(Node(f"/n{number}", (topics[-1], *sides), output, stamp=stamp))
        topics.append(output)
    if chance.random() < 0.5:
        last = nodes[-1]
        last.trigger, last.stamp = chance.choice([20, 50, 70, 100]), "now"
        last.inputs += tuple(chance.sample(topics[:-2], min(len(topics) - 2, 2)))
    for number in range(chance.randint(0, 2)):
        nodes.append(Node(f"/aside{number}", (chance.choice(topics),), f"/aside{number}"))
    chance.shuffle(nodes)
    return nodes


@pytest.mark.parametrize("seed", range(60))
def test_any_graph_gives_each_frame_its_own_image_whatever_the_delays(seed):
    source = {"scan_offset_ms": random.Random(seed).choice([-20, 0, 31]), "imu_ms": 25}
    worlds = [World(random_stack(seed), timing) for timing in range(3)]
    first, *others = (world.play(recording(6, **source)) for world in worlds)
    assert others == [first, first]
    assert images_ms(first) == list(range(0, 600, 100))
    assert worlds[0].lockstep.doubts == []


@pytest.mark.parametrize("inputs", [("/image",), ("/image", "/scan")])
@pytest.mark.parametrize("worker", [False, True])
def test_a_fast_camera_that_shares_stamps_with_a_lidar(inputs, worker):
    rows = World([detector(inputs=inputs, worker=worker)]).play(recording(9, 33, 99, 0))
    assert images_ms(rows) == list(range(0, 297, 33))
    assert {age_ms for _, age_ms in rows} == {0}


def test_a_result_of_a_scan_is_new_only_once():
    fusion = detector(inputs=("/image", "/scan"), trigger="/scan")
    rows = World([fusion]).play(recording(8, 33, 99, 5))
    assert [age_ms == 0 for _, age_ms in rows] == [1, 0, 1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("period_ms", [10, 70, 100])
def test_a_tracker_on_a_timer_gets_each_detection_first(period_ms):
    assert images_ms(World(tracked(period_ms)).play(recording(4))) == [0, 100, 200, 300]


def test_a_slow_timers_result_stands_until_its_next():
    rows = World(tracked(100)).play(recording(8, 25))
    assert images_ms(rows) == [None] * 3 + [75] * 4 + [175]
    assert [row[1] for row in rows[3:]] == [0, 25, 50, 75, 0]


def test_no_imu_message_is_lost_in_a_short_queue():
    rows = World([detector(inputs=("/image", "/imu"))]).play(recording(4, imu_ms=5))
    assert [dict(known)["imus"] for known, _ in rows] == [20, 40, 60, 80]


def test_lag_to_spare_is_not_taken_from_a_slow_stack():
    rows = World([detector(seconds=20)], max_lag=0.3).play(recording(5))
    assert images_ms(rows) == [0, 100, 200, 300, 400]


def test_a_stack_that_skips_frames_by_design():
    rows = World([detector(every=3)], max_lag=0.2).play(recording(6))
    assert images_ms(rows) == [0, 0, 0, 300, 300, 300]


@pytest.mark.parametrize("habits", [{"worker": True}, {"pingable": False}])
@pytest.mark.parametrize("seconds", [0.3, 10])
def test_work_that_no_ping_sees_is_waited_for_by_its_answer(habits, seconds):
    rows = World([detector(seconds=seconds, **habits)]).play(recording(4))
    assert images_ms(rows) == [0, 100, 200, 300]


@pytest.mark.parametrize("seed", range(20))
def test_a_worker_that_starts_slowly_is_not_taken_for_a_timer(seed):
    world = World([worker := detector(seconds=5, worker=True)], seed)
    steps = list(recording(8))
    world.carry_out(world.lockstep.play(*steps[0]))
    worker.seconds = 0.05
    assert images_ms(world.play(steps[1:])) == list(range(0, 800, 100))
    assert not world.matcher.on_timer


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        (tracked(pingable=False), {}, "/detector answers no ping, and results follow a timer"),
        ([detector(worker=True, every=2)], {"max_lag": 0.1}, "in its own time"),
    ],
)
def test_what_is_not_repeatable_is_said(nodes, options, expected):
    world = World(nodes, **options)
    world.play(recording(4))
    assert expected in " ".join(world.lockstep.doubts)


@pytest.mark.parametrize(
    ("nodes", "expected", "advises_lag"),
    [
        (tracked(hangs_at=3), "/detector has not responded for 90 s", False),
        ([detector(hangs_at=1)], "/detector has not responded", False),
        ([detector(every=3)], "/detector left 3 recent frames without an answer", True),
        ([detector(trigger="/never")], "/detector has published nothing on /results", True),
        ([detector(stamp="empty")], "the stamps on /results are empty", False),
    ],
)
def test_a_stall_names_its_node(nodes, expected, advises_lag):
    with pytest.raises(RunError, match=expected) as raised:
        World(nodes).play(recording(9))
    assert ("--max-lag" in str(raised.value)) == advises_lag


@pytest.mark.parametrize("trigger", ["/image", "/scan"])
def test_two_nodes_that_answer_one_camera_are_refused(trigger):
    world = World([detector(), Node("/second", (trigger, "/imu"), "/results")])
    world.matcher.publishers = {"/results": 2}
    with pytest.raises(InputError, match="several nodes answer the same frame"):
        world.play(recording(imu_ms=50))


def test_of_one_nodes_two_answers_the_later_is_scored():
    matcher, ((info, _), *_) = World([]).matcher, recording()
    matcher.add_frame(info).whole = True
    matcher.add_input(["cam"], info.stamp_ns, 0)
    for raw in (b"preview", b"final"):
        matcher.add_result(Result("/results", info.stamp_ns, "cam", raw))
    assert [frame.answers["cam"].raw for frame in matcher.answered()] == [b"final"]


def test_a_lag_of_whole_periods_allows_for_jitter():
    rows = World([detector(every=3)], max_lag=0.2).play(recording(6, camera_ms=102))
    assert images_ms(rows) == [0, 0, 0, 306, 306, 306]


def test_a_node_that_leaves_ends_the_run_only_if_results_depend_on_it():
    world, steps = World([*tracked(), Node("/viewer", ("/results",), "/out")]), recording()
    world.lockstep.on_left("/viewer")
    world.play([next(steps)])
    world.lockstep.on_left("/detector")
    with pytest.raises(RunError, match="/detector has ended"):
        world.play(steps)


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("", []),
        ("in>a a>b in>b", ["a", "b"]),
        ("in>a in>b a>c b>c c>d", ["ab", "c", "d"]),
        ("in>a a>b b>a", ["a", "b", "a", "b"]),
        ("in>a x>y", ["a"]),
    ],
)
def test_nodes_are_pinged_in_the_order_of_the_datas_flow(edges, expected):
    pairs = [edge.split(">") for edge in edges.split()]
    reads = {node: frozenset(a for a, b in pairs if b == node) for _, node in pairs}
    topology = Topology(reads, {node: frozenset([node]) for node in reads})
    assert ["".join(sorted(stage)) for stage in topology.stages("in")] == expected
