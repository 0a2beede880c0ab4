from decimal import Decimal

import pytest
from cases.logged import csv_log, exact_values

from verified_bounds.errors import InputError


def timed(folder, times, every="1 h", keys=None, **time):
    text = "t;x;u\n" + "".join(f"{when};{index};0\n" for index, when in enumerate(times))
    return csv_log(folder, text, time={"column": "t", "every": every, **time}, **(keys or {}))


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-17 {}:00:00",
        "2024-03-17T{}:00:00.000Z",
        "2024-03-17T{}:00-05:00",
        "2024/03/17 {}:00",
        "17.03.2024 {}:00",
        "17/03/2024 {}:00",
        "3/17/2024 {}:00 AM",
        "17 Mar 2024 {}:00",
    ],
)
def test_rows_are_never_paired_across_a_gap(tmp_path, spelling):
    log = timed(tmp_path, [spelling.format(hour) for hour in ("07", "08", "10", "11")])
    assert (exact_values(log, "x"), exact_values(log, "hour")) == ([0, 2], [7, 10])
    assert [log.exact(name, 0) for name in ("weekday", "month", "date")] == [6, 3, 20240317]
    assert (log.exclusions[0].count, log.position.tolist(), log.intact.any()) == (1, [0, 2], False)


def test_offsets_carry_a_log_through_a_change_of_clocks(tmp_path):
    times = [
        "2024-10-27 01:00+02:00",
        "2024-10-27 02:00+02:00",
        "2024-10-27 02:00+01:00",
        "2024-10-27 03:00+01:00",
    ]
    assert exact_values(timed(tmp_path, times), "hour") == [1, 2, 2]
    with pytest.raises(InputError, match=r"row 4: .*not a whole step after .* in row 3"):
        timed(tmp_path, [time[:16] for time in times])


def test_months_and_plain_numbers(tmp_path):
    months = ["2023-12-31", "2024-01-31", "2024-02-29", "2024-04-30"]
    assert exact_values(timed(tmp_path, months, "1 month"), "month") == [12, 1]
    assert len(timed(tmp_path, [0, 1.01, 2, 3.3, 4.3], 1)) == 3
    assert len(timed(tmp_path, [0.1, 0.2, 0.3, 0.401], Decimal("0.1"), tolerance=0)) == 2


def test_an_ambiguous_date_needs_a_format(tmp_path):
    times = ["01/02/2024 00:00", "01/02/2024 01:00"]
    with pytest.raises(InputError, match=r"row 2: .*day or its month first"):
        timed(tmp_path, times)
    assert timed(tmp_path, times, format="%m/%d/%Y").exact("month", 0) == 1
    assert timed(tmp_path, times, format="%d/%m/%Y %H:%M").exact("month", 0) == 2
    assert timed(tmp_path, [3600, 7200], format="%s").exact("hour", 0) == 1


def test_exclusions_read_the_calendar(tmp_path):
    keys = {"exclude": [{"when": "date == 20240102", "why": "a holiday"}]}
    assert exact_values(timed(tmp_path, [f"2024-01-0{day}" for day in range(1, 5)], "day", keys), "x") == [
        0,
        2,
    ]


@pytest.mark.parametrize(
    ("times", "time", "message"),
    [
        (["2024-01-01", "2024-02-30"], {}, "row 3: the time `2024-02-30` cannot be read"),
        (["2024-01-01", ""], {}, "row 3"),
        (["", "2024-01-01"], {}, "row 2"),
        ([45352, 45353], {}, "unknown units"),
        ([1, 2], {"every": "soon"}, "such as"),
        ([1, 2], {"every": 0}, "positive"),
        ([1, 2], {"every": 1, "tolerance": 1}, "less than half"),
        (["2024-01-01", "2024-01-02"], {"format": "%Q"}, "row 2"),
    ],
)
def test_mistakes_are_named(tmp_path, times, time, message):
    with pytest.raises(InputError, match=message):
        timed(tmp_path, times, **time)
