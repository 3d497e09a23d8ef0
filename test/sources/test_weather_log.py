from contextlib import suppress

import numpy as np
import pytest
from support import START_NS, source

from mufora.errors import InputError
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
