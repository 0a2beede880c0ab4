"""Files as people save them give the clean file's values, or a message that names the row."""

import random
from fractions import Fraction

import numpy as np
import pytest
from cases.logged import csv_log, exact_values

import verified_bounds as vb
from verified_bounds.errors import InputError
from verified_bounds.readers.logs.row_order import require_consecutive
from verified_bounds.readers.logs.sheets.sheet_file import read_sheet
from verified_bounds.readers.logs.sheets.sheet_frame import frame_sheet
from verified_bounds.readers.logs.tables import read_table

MEANS = [("x", 0), ("u", 30)]


def prices(folder, text):
    (folder / "t.csv").write_text(text.replace(" / ", "\n") + "\n")
    return [float(value) for value in read_table(folder / "t.csv")["price"]]


def pairs(folder, text, **keys):
    log = csv_log(folder, text.replace(" / ", "\n") + "\n", {"x": "x"}, **keys)
    return list(zip(exact_values(log, "x"), exact_values(log, "next.x"), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price / 3.961 / 3.989 / 4.100", [3.961, 3.989, 4.1]),
        ("hour;price / 0;0.980 / 1;1.200", [0.98, 1.2]),
        ("share;price / 0.5;1.200 / 0.7;2.350", [1.2, 2.35]),
        ("hour,price / 0,1 / 1,1.125", [1, 1.125]),
        ("load,price / 5.095,1.250 / 8.604,2.500", [1.25, 2.5]),
        ("share;price / 0,5;1,200 / 0,7;2,350", [1.2, 2.35]),
        ('hour,price,note / 0,1,night / 1,2," / 2,30," / 3,4,"wet, cold"', [1, 2, 30, 4]),
        ('note,price / night,1 / ",2 / ",30 / ",4', [1, 2, 30, 4]),
        ('price,a,b / 1,x,y / 2,"," / 30,","', [1, 2, 30]),
        ('price,pipe / 1,5" / 2,"big" one / 30,6"', [1, 2, 30]),
        ('"Hour\n(local)",price,note / 0,1,"two\nlines, and, more" / 1,2,', [1, 2]),
        ("hour,price,note / 0,1,night / 1,2 / 2,7,day", [1, 2, 7]),
        ("Tariff, winter, north / hour,price / 0,1 / 1,5", [1, 5]),
        ("rate,10 / band,price / day,1 / night,5 / Source: a leaflet", [1, 5]),
        ("hour,price / 0,1 /  / 1,2 / , / 2,7", [1, 2, 7]),
        ("price,note / 1,a / 5,7 / 2,b", [1, 5, 2]),
        ("price / 1 / 2 / 3", [1, 2, 3]),
        ("hour,price / 0,1 / 1,2 / 2,30 / 3,33", [1, 2, 30, 33]),
        ("price / 25 / 50 / 75 / 150", [25, 50, 75, 150]),
        ("edge,price / 0,1 / 10,2 / ,3", [1, 2, 3]),
        ("hour,price / 1,981 / 2,1200 / 3,2350 / 4,4531", [981, 1200, 2350, 4531]),
        ("year,price / dry,1 / average,2 / wet,3", [1, 2, 3]),
        ("name,price / min,1 / total capacity,90 / max,5", [1, 90, 5]),
        ("price / " + " / ".join(f"{0.5**k:.4f}" for k in range(20)), [round(0.5**k, 4) for k in range(20)]),
    ],
)
def test_a_table_that_has_one_meaning_is_read(tmp_path, text, expected):
    assert prices(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hour;price / 0;980 / 1;1.200", "row 3: .*thousands"),
        ("hour\tprice / 0\t1.234 / 1\t2.351", "row 2: .*thousands"),
        ("price / 980 / 1.234", "row 3: .*thousands"),
        ("price / 1.200 / 2.350", "row 2: .*thousands"),
        ("time;price / 7.30;980 / 8.30;(1.200)", "row 3: .*thousands"),
        ('pins,price / "1,2","1,200" / "3,4","2,350"', "row 2: .*thousands"),
        ('hour,price / 0,1 / 1,"', "row 3: .*ditto"),
        ('price,note / 1,"night / 2,x / 30,pipe 5" / 4,day', "row 2: a quotation mark"),
        ('price,note / 1,"night / 2,x / 4,"day"', "row 2: a quotation mark"),
        ("hour,price,load / 0,1,5 / 1,2,6 / 2,7", "row 4: .*2 of the header's 3"),
        ("hour,price,load,note / 0,1,5,a / 1,6,b / 2,7,5,c", "row 3: .*3 of the header's 4"),
        ("id,price,load / 1,5 / 2,6", "row 2: .*2 of the header's 3"),
        ("hour,price,note / 0,980, / 1,1,200, / 2,7,", "row 3: it has more cells"),
        ("hour,price,load / 0,1,200, / 1,980,5", "row 2: it has more cells"),
        ("hour,price / 0,0.125 / 1,4.251 / 2,8.731 / ,4.37", "row 5: .*mean"),
        ("band,price / a,1 / b,4 / c,3 / d,9 / e,7 / Std dev,3.19", "row 7: .*deviation"),
        ("band,price / a,1 / b,4 / c,30 / d,9 / e,7 / Count,5", "row 7: .*count"),
        ("hour,price / 0,=2*10 / 1,=2*12", "row 2: .*never calculated"),
        ("hour,price / 0,1 / 1,#DIV/0!", "row 3: .*spreadsheet error"),
        ("hour,price / 0,5% / 1,7%", "row 2: .*%"),
        ("0,1 / 1,2", "row 1: .*no header"),
        ("0,1 / 1,2 / hour,price / 2,3", "row 1: this looks like data"),
        ("hour,price / 0,1 / hour,price / 0,2", "row 3: the header is repeated"),
        ("price /  / 2 / 7", "row 3: the empty row"),
        ("price,load / 5,1 / , / 2,7 / 3,1", "row 4: the empty row"),
        ("hour,price / 0,5 / 1,2 / , / 3,7 / 4,1 / 5,3", "row 5: an empty row"),
        ("day,price / 2024-01-03,5 / 2024-01-02,2 / 2024-01-01,9", "row 3: .*oldest first"),
        ("band,price / a,1 / b,2 / Total,9 / c,3", "row 4: `Total`"),
        ("band,price / Summe,3 / a,1 / b,2", "row 2: `Summe`"),
        ("band,price / a,1 / b,4 / North total,5 / c,3", "row 4: .*sum of rows 2 to 3"),
        ("band,price / a,1 / b,4 / c,3 / Avg.,2.67", "row 5: .*mean"),
        ("hour,price / 0,20 / 1,24 / 2,28 / ,72", "row 5: .*sum"),
        ("hour,price / ,72 / 0,20 / 1,24 / 2,28", "row 2: .*sum"),
        ("hour,price / 0,20 / 1,24 / 2,31 / ,25", "row 5: .*mean"),
        ("band,price / a,2 / b,4 / c,5 / ,11 / d,1 / e,2 / f,4 / ,7", "row 5: .*sum"),
        ("price / 980 / 1200 / 2350 / 4530", "row 5: .*sum"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_by_row(tmp_path, text, message):
    with pytest.raises(InputError, match=f"t.csv, {message}"):
        prices(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "run,x / 1,1 / 1.0,2 / 2,50 / 2,51",
        "run,x / é a,1 / e\u0301\xa0 a,2 / b,50 / b,51",
        "run,x / 1-11,1 / 11-1,50 / 1-11,2 / 11-1,51",
        "run,x / -1,1 / -1,2 / 1,50 / 1,51",
        "run,x / a,1 / a,2 / b,9 / A,50 / A,51",
        "run,step,x / a,0,1 / a,1,2 / A,0,50 / A,1,51",
        "run,t,x / 1,0,1 / 01,0,50 / 1,1,2 / 01,1,51",
        "run,x / total,1 / total,2 / mean,50 / mean,51",
        "run,x / 1,1 / 1,2 / run,x / 2,50 / 2,51",
        "run,x / 1,1 / 1,2 / \ufeffX,Run / 50,2 / 51,2",
    ],
)
def test_runs_are_kept_apart(tmp_path, text):
    assert pairs(tmp_path, text, episode="run") == [(1, 2), (50, 51)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (f"run;x / {one};1 / {one};2 / {other};7 / {other};4", "row 4: the episode .* of row 2")
            for one, other in [
                *[("north", "North"), ("run 1", "Run_01"), ("7", "07"), ("10", "1e1"), ("1", "1,0")],
                *[("Süd", "Sud"), ("a", "ａ."), ("1.1", "1.10")],
            ]
        ),
        ("run,step,x / a,0,1 / a,1,2 / A,2,7 / A,3,4", "row 4: the episode"),
        ("run,x / north,1 / nroth,2 / north,7", "row 3: it is the only row"),
        ("run,x / north,1 / north,2 / nroth,7", "row 4: it is the only row"),
        ("run,x / **north**,1 / north,2 / north,7", "row 2: it is the only row"),
        ("run,x / 7,1 / 7,2 / 7 (stopped),7", "row 4: it is the only row"),
        ('run,x / a,1 / ",2 / ",7', "row 3: .*ditto"),
        ("run,x / a,1 / #N/A,2 / #N/A,7", "row 3: .*spreadsheet error"),
        ("run,x / 1.23457E+15,1 / 1.23457E+15,2", "row 2: .*cut short"),
        ("run,x / 1,1 / 1,2 / run,x / 1,50", "row 5: the header is repeated in row 4"),
        ("run,x,u / 1,1,0 / 1,2,0 / run,v,x / 2,0,5", "row 4: a second header"),
        ("run,x / 1,1 / 1,2 / Stand,Lauf / 2,5 / 2,6", "row 4: it has no numbers"),
        ("run,x / 1,1 / 1,2 / 2;50 / 2;51", "row 4"),
        ("run,y / 1,1 / 1,2 / run,x / 2,50 / 2,51", "row 2: this looks like data"),
        ("run,x,u / 1,1.51,2 / 1,2.25,7 / 1,4,3 / 1,7.76,12 / 2,1,1 / 2,2,1", "row 5: .*sum"),
    ],
)
def test_a_doubtful_episode_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        pairs(tmp_path, text, episode="run")


def check_order(folder, text):
    (folder / "a.csv").write_text(text.replace(" / ", "\n"))
    sheet = read_sheet(folder / "a.csv", "a.csv", None, ["x"])
    require_consecutive(sheet, np.arange(len(sheet) - 1), np.arange(1, len(sheet)), ["x"])
    return len(sheet)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("when,x / 03.01.2024,1 / 02.01.2024,5 / 01.01.2024,2", "row 3: .*oldest first"),
        ("Zeit,x / 17.03.24 09:00,1 / 17.03.24 08:00,2", "row 3: .*oldest first"),
        ("time,x / 12:02,1 / 12:01,5 / 12:00,2", "row 3: .*oldest first"),
        ("Time (s),x / 2,1 / 1,5 / 0,2", "row 3: .*oldest first"),
        ("step,x / 0,1 / 1,5 / 2,2 / 0,9 / 1,3", "row 5: .*`episode`"),
        ("u,x / 0,1 / 1,2 / , / 0,3", "row 5: an empty row"),
        ("u,x / 0,1 / 0,2 / 0,3 /  / 0,50 / 0,51", "row 6: an empty row"),
        ("u,x / 0,1 / 0,2 /  / 0,1 / 0,3 /  / 0,2 / 0,5", "row 5: an empty row"),
    ],
)
def test_rows_that_do_not_follow_each_other_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        check_order(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "hour,x / 22,1 / 23,5 / 0,2 / 1,9",
        "time,x / 22:00,1 / 23:00,5 / 00:00,2 / 01:00,9",
        "T,x / 30,1 / 29,5 / 28,2 / 27,9",
        "time,x / 2024-10-27 02:00,1 / 2024-10-27 02:30,5 / 2024-10-27 02:00,2 / 2024-10-27 02:30,9",
        "step,x / 0,1 / 1,5 /  / 2,200 / 3,9",
    ],
)
def test_rows_in_order_pass(tmp_path, text):
    assert check_order(tmp_path, text) == 4


def test_a_label_that_comes_back_with_a_leap_is_refused():
    sheet = frame_sheet({"run": [1, 1, 2, 2, 1, 1], "x": [1, 2, 5, 7, 50, 51]}, "frame")
    with pytest.raises(InputError, match="row 4: its episode resumes"):
        require_consecutive(sheet, np.array([0, 1, 4, 2]), np.array([1, 4, 5, 3]))


def test_chance_makes_no_summaries_and_real_ones_are_found():
    draw = random.Random(0)
    for _ in range(60):
        rows, digits = draw.choice([8, 30, 200]), draw.choice([0, 1, 3])
        columns = {name: [round(draw.gauss(mean, 9), digits) for _ in range(rows)] for name, mean in MEANS}
        assert len(frame_sheet(columns, "frame")) == rows
        with pytest.raises(InputError, match=f"row {rows}: .*sum"):
            frame_sheet({name: [*own, round(sum(own), digits)] for name, own in columns.items()}, "frame")


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_a_stated_decimal_mark_settles_three_digits(tmp_path, mark, other):
    text = f"u;x / 0;1{mark}125 / 1;2{mark}375"
    assert pairs(tmp_path, text, decimal=mark) == [(1.125, 2.375)]
    for keys in ({}, {"decimal": other}):
        with pytest.raises(InputError, match=f'thousands.*decimal = "{mark}"'):
            pairs(tmp_path, text, **keys)
    (path := tmp_path / "t.csv").write_text(text.replace(" / ", "\n"))
    tables = {"t": {"file": path, "decimal": mark}}
    problem = vb.Problem(horizon=1, start={"x": 0}, reward="sum(t.x)", tables=tables)
    assert problem.graph.value(problem.reward) == 3.5


def test_a_state_in_a_column_named_step_may_fall(tmp_path):
    log = csv_log(tmp_path, "step\n9\n7\n4\n2\n", {"x": "step"})
    assert exact_values(log, "next.x") == [7, 4, 2]


def test_only_a_used_cell_can_be_doubtful(tmp_path):
    assert pairs(tmp_path, "cost;x / 1.200;0,5 / 980;2") == [(Fraction(1, 2), 2)]
