from contextlib import suppress

import numpy as np
import pytest
from support import START_NS, score, source, with_topic
from vehicle import START_NS as DRIVE_START_NS
from vehicle import Drive

from mufora.errors import InputError
from mufora.messages import cdr
from mufora.messages.weather import read_reading
from mufora.sources.weather_log import read_weather_log

WHEN_NS = 1_709_127_300 * 10**9  # 2024-02-28 13:35:00 UTC


def read(tmp_path, text, *options):
    (tmp_path / "log.csv").write_bytes(text.encode())
    return read_weather_log(tmp_path / "log.csv", *options)


@pytest.mark.parametrize(
    "text",
    [
        "time,visibility\n2024-02-28T13:35:00Z,1234.5",
        "\ufeffTime;Visibility [m]\r\n28.02.2024 14:35:00;1234,5\r\n;\r\n",
        "Station 7, fog hall\n\nDATE\tTIME\tMOR (km)\n28/02/2024\t14:35\t1.2345\n\n",
        'sep=,\nTimestamp,"Visibility, m"\n"2/28/2024 2:35:00 PM","1,234.5"',
        "Datum;Zeit;Sichtweite\n28.02.24;14:35:00;1.234,5",
        "t_delta,datetime,visibility\n0,2024-02-28 14:35:00.000 MEZ(+0100),1234.5",
        "time (UTC) | vis_m\n28 Feb 2024 13:35:00 | 1 234.5",
        'time,visibility\n"February 28, 2024 08:35:00 -05:00",1.2345E3',
        "stamp,visibility_m\n1709127300,1234.5",
        "stamp_ns,visibility_m\n1709127300000000000,1234.5\n1709127301000000000,-9999\n1709127302000000000,n/a",
    ],
)
def test_spellings_give_the_same_reading(tmp_path, text):
    log = read(tmp_path, text, "Europe/Berlin").visibility
    assert (log.stamps_ns.tolist(), log.values.tolist()) == ([WHEN_NS], [pytest.approx(1234.5)])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("", "holds no readings"),
        ("01/02/2024 10:00:00Z;5", "line 2: .* day or month first"),
        ("2024-02-28 10:00:00;5", "no time zone"),
        ("2024-02-30 10:00:00Z;5", "no valid date"),
        ("2024-02-28 10:00:00Z;1.234", "thousands or a fraction"),
        ("2024-02-28 10:00:00Z;1.5\n2024-02-28 10:00:01Z;2,5", "line 3: .* another decimal mark"),
        ("2024-02-28 10:00Z;5\n2024-02-28 10:00Z;6", "with their seconds"),
        ("2024-02-28 10:00:00Z;thick", "not a number"),
        ("1.70913E+09;5", "rounded by a spreadsheet"),
        ("45350.5;5", "neither a date nor a Unix time"),
        ("2024-02-28 10:00:00Z;5;7", "more cells"),
    ],
)
def test_doubt_is_named(tmp_path, rows, expected):
    with pytest.raises(InputError, match=expected):
        read(tmp_path, f"time;visibility\n{rows}")


@pytest.mark.parametrize(
    "header", ["time,rain_mm", "time,visibility (furlongs)", "time,vis,MOR", "a,b"]
)
def test_unclear_columns_are_refused(tmp_path, header):
    with pytest.raises(InputError, match="name"):
        read(tmp_path, f"{header}\n1709127300,5")


@pytest.mark.parametrize(
    ("text", "units", "visibility_m"),
    [
        ("time,visibility\n,km\n{},1.5", (), 1500),
        ("time,visibility,unit\n{},1.5,mi", (), 2414.016),
        ("time,visibility,visibility_unit,temp,unit\n{},1.5,km,3,C", (), 1500),
        ("time,visibility\n{},1500 ft", (), 457.2),
        ("time,visibility\n{},24.1", ("km",), 24100),
        ("time,visibility\n{},24100", (), 24100),
        ("time,visibility_m,rain_probability (%),precip,snow\n{},60,80,2,?", (), 60),
        (
            '"TOA5","hill"\n"TIMESTAMP","RECORD","Vis_Avg"\n"TS","RN","km"\n"","","Avg"\n{},7,0.4',
            (),
            400,
        ),
    ],
)
def test_units_come_from_where_they_are_stated(tmp_path, text, units, visibility_m):
    log = read(tmp_path, text.format("2024-02-28T13:35:00Z"), "", "", units).visibility
    assert (log.stamps_ns.tolist(), log.values.tolist()) == (
        [WHEN_NS],
        [pytest.approx(visibility_m)],
    )


@pytest.mark.parametrize(
    ("title", "units", "cause"),
    [
        ("visibility", (), "states no unit; give --log-units"),
        ("visibility_m", ("km",), "states m"),
        ("visibility", ("leagues",), "unknown"),
    ],
)
def test_a_unit_in_doubt_is_asked_for(tmp_path, title, units, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, f"time,{title}\n1709127300,24.1", "", "", units)


@pytest.mark.parametrize(
    "text",
    [
        "Time (UTC+1),vis_m\n2024-02-28 14:35,5",
        "Time (UTC+5.5),vis_m\n2024-02-28 19:05,5",
        "time GMT-03:30,vis_m\n2024-02-28 10:05,5",
        "time,vis_m\n2024-02-28 08:35 EST,5",
        "Time (EST),vis_m\n2024-02-28 08:35,5",
        "time,timezone,vis_m\n2024-02-28 22:35,Asia/Tokyo,5",
        "Latitude,UTC Offset Seconds\n48,7200\n\ntime,visibility (m)\n2024-02-28T15:35,5",
    ],
)
def test_a_stated_zone_wins_over_the_option(tmp_path, text):
    assert read(tmp_path, text, "Australia/Perth").visibility.stamps_ns.tolist() == [WHEN_NS]


def test_a_zone_with_several_meanings_needs_the_option(tmp_path):
    text = "time,vis_m\n2024-02-28 07:35 CST,5"
    with pytest.raises(InputError, match="unclear time zone CST"):
        read(tmp_path, text, "Europe/Berlin")
    assert read(tmp_path, text, "America/Chicago").visibility.stamps_ns.tolist() == [WHEN_NS]


def test_an_amount_is_a_rate_only_if_it_is_known_to_be_per_row(tmp_path):
    rows = "time,precipitation (mm)\n2024-02-28T13:00Z,0.5\n2024-02-28T13:15Z,1.5"
    with pytest.raises(InputError, match="an amount and no rate"):
        read(tmp_path, rows)
    for rain in (
        read(tmp_path, rows, "", "", ("mm",)).rain,
        read(tmp_path, f"latitude,utc_offset_seconds\n48,0\n\n{rows}").rain,
    ):
        assert rain.values.tolist() == [2, 6]


@pytest.mark.parametrize(
    ("titles", "rows", "expected"),
    [
        ("rain (mm),showers (mm)", ("0,9", "1,2"), [9, 3]),
        ("precipitation (mm),snowfall (cm),snow_depth (m)", ("3,2.1,0", "1,0,0.2"), [1]),
        ("rain_rate_mmh", ("999.9", "4"), [4]),
    ],
)
def test_rain_is_all_that_is_liquid_and_no_fault_code(tmp_path, titles, rows, expected):
    current = "time,visibility (m)\n2024-02-28T09:30,9000"
    hourly = f"time,{titles}\n2024-02-28T13:00,{rows[0]}\n2024-02-28T14:00,{rows[1]}"
    log = read(tmp_path, f"latitude,utc_offset_seconds\n48,0\n\n{current}\n\n{hourly}")
    assert log.rain.values.tolist() == expected


@pytest.mark.parametrize(
    ("topic", "value", "is_used"),
    [
        ("/roof/visibility", 60, True),
        ("/lidar/visibility", 0.9, False),
        ("/target_visibility", 60, False),
    ],
)
def test_a_score_or_a_set_point_is_no_visibility(tmp_path, topic, value, is_used):
    def readings(recording):
        yield DRIVE_START_NS, recording.new("std_msgs/Float32", data=value)

    opened = source(Drive(0.2).write(tmp_path / "bag", extra=[(topic, readings)]))
    assert (opened.sequences[0].conditions_at(0).visibility_m == value) == is_used
    assert any("is not used" in problem for problem in opened.problems) != is_used


def test_a_range_beyond_its_reach_is_clear_and_one_outside_it_is_none(tmp_path, drive_bag):
    stamps_ns = source(drive_bag).sequences[0].stamps_ns.tolist()
    values = [np.inf, 60, -np.inf, np.nan, 5, 4000]
    messages = [
        cdr.new(cdr.RANGE, cdr.header(stamp_ns), 1, 0.0, 10.0, 2000.0, value, 0.0)
        for stamp_ns, value in zip(stamps_ns, values, strict=False)
    ]
    assert [read_reading(m)[1] for m in messages] == [np.inf, 60, *[None] * 4]
    path = with_topic(drive_bag, tmp_path / "with", "/weather/visibility", messages)
    frames = score(path, tmp_path / "run").run.frames.drop_duplicates("frame")
    assert frames.weather.iloc[:2].tolist() == ["dry", "fog"]


def test_an_hour_that_occurs_twice_is_refused(tmp_path):
    with pytest.raises(InputError, match="daylight saving"):
        read(tmp_path, "time,rain\n2024-10-27 02:30:00,5", "Europe/Berlin")


def test_damage_never_crashes(tmp_path):
    text, rng, survived = (
        "time;visibility;rain\n28.02.2024 14:35:00+01:00;12,5;0\n28.02.2024 14:35:01Z;13;2\n",
        np.random.default_rng(0),
        0,
    )
    for _ in range(1500):
        letters = list(text)
        for place in rng.integers(len(text), size=rng.integers(1, 4)):
            letters[place] = rng.choice(list('0123456789 -+:.,;"\n/eZ\0'))
        with suppress(InputError):
            read(tmp_path, "".join(letters))
            survived += 1
    assert 0 < survived < 1500


def test_a_log_attaches_to_a_bag_or_says_why_not(square_bag, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(f"time,rain rate (mm/h)\n{START_NS},12.5")
    assert source(square_bag, weather_log=log).sequences[0].conditions_at(3).rain_rate_mmh == 12.5
    log.write_text(f"time,rain\n{START_NS + 3600 * 10**9},12.5")
    with pytest.raises(InputError, match="covers no frame"):
        source(square_bag, weather_log=log)
