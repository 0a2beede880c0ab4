import gzip
from fractions import Fraction

import polars as pl
import pytest
import xlsxwriter
from cases.logged import csv_log, exact_values, read_log

from verified_bounds.errors import InputError
from verified_bounds.readers.logs.sheets import sheet_file
from verified_bounds.readers.logs.tables import read_table

CLEAN = "x,u\n0.1,-2\n1234.5,0\n3,1\n"


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", ",\n", "\n  \n")),
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")),
        *(top + CLEAN for top in ("\ufeff", "Trial 4\n\n", "sep=,\n", "site,north\nrate,1,Hz\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("x,u", " X ,U"),
        *(CLEAN.replace("-2", spelling) for spelling in ("−2", "(2)", "2-", "-２", "-20E-1", ' "-2"')),
        CLEAN + ",\n,\n",
        f"```csv\n{CLEAN}```\n",
        'note,x,u\n"a, b\nc",0.1,-2\n,1234.5,FALSE\n,3,1',
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    log = csv_log(tmp_path, text)
    assert exact_values(log, "x") == [Fraction(1, 10), Fraction(2469, 2)]
    assert exact_values(log, "u") == [-2, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,u\n", "no rows"),
        ("x,u", "no rows"),
        ("title\n\nx,u\n1,1\n\nNaN,1\n3,1\n", "row 6: column `x` holds `NaN`"),
        ("x,u\n1,1\n2\n3,1\n", "row 3: column `u` is empty"),
        ("x,u\n1,1\n1,234.5,1\n3,1\n", "row 3: it has more cells"),
        ("x;u\n1,234;1\n2;1\n", "row 2: .*thousands"),
        ("x;u\n1.234;1,5\n2;1\n", "row 2: .*thousands"),
        ('x,u\n1,1\n2,"1\n3,1\n', "row 3: a quotation mark"),
        ("x,u\nm,kg\n1,1\n2,1\n", "row 2: .*units"),
        ("day,x,u\n1,1,1\n2,2,1\nTotal,3,2\n", "row 4: `Total`"),
        ("x,x,u\n1,1,1\n2,2,2\n", "2 columns named `x`"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_refused_by_row(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        csv_log(tmp_path, text)


def test_an_empty_row_of_a_single_column_is_a_missing_value(tmp_path):
    with pytest.raises(InputError, match="row 3: column `x` is empty"):
        csv_log(tmp_path, "x\n1\n\n2\n", {"x": "x"})


@pytest.mark.parametrize("name", ["log.csv.gz", "log.parquet", "log.xlsx"])
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        csv_log(tmp_path, gzip.compress(CLEAN.encode())[:-9], name=name)


def test_gzip_is_read_within_the_size_limit(tmp_path, monkeypatch):
    packed = gzip.compress((CLEAN + "\n" * 5000).encode())
    assert len(csv_log(tmp_path, packed, name="log.CSV.GZ")) == 2
    monkeypatch.setattr(sheet_file, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="8 GB unpacked"):
        csv_log(tmp_path, packed, name="log.csv.gz")


def test_parquet_holds_exact_doubles_and_whole_numbers(tmp_path):
    pl.DataFrame({"v": [[0.1, 5.0], [0.2, 6.0]], "u": [2**62 + 1, None]}).write_parquet(
        tmp_path / "a.parquet"
    )
    log = read_log({"files": "a.parquet", "columns": {"x": "v_0", "u": "u"}}, tmp_path, ["x"], ["u"])
    assert (log.exact("x", 0), log.exact("u", 0)) == (Fraction(0.1), 2**62 + 1)


def write_workbook(path, **tabs):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in tabs.items():
            tab = book.add_worksheet(name)
            for index, row in enumerate(rows):
                tab.write_row(index, 1, row)


def test_a_workbook_holds_the_decimals_that_were_typed(tmp_path):
    rows = [
        [],
        ["Trial"],
        ["x", "u"],
        [0.1, 1e-12],
        [],
        [123456789.1, "0.12345678901234567891"],
        [0.1234567890123],
    ]
    write_workbook(tmp_path / "a.xlsx", notes=[["About"]], data=rows)
    log = read_log({"files": "a.xlsx", "columns": {"x": "x", "u": "u"}}, tmp_path, ["x"], ["u"])
    assert exact_values(log, "next.x") == [Fraction("123456789.1"), Fraction("0.1234567890123")]
    assert exact_values(log, "u") == [Fraction("1e-12"), Fraction("0.12345678901234567891")]
    assert log.where(1) == "a.xlsx, row 6"


def test_two_likely_sheets_need_a_choice(tmp_path):
    write_workbook(tmp_path / "a.xlsx", winter=[["a", "b"], [1, 2]], summer=[["a", "b"], [3, 4]])
    assert read_table(tmp_path / "a.xlsx", "Summer") == {"a": (3,), "b": (4,)}
    with pytest.raises(InputError, match="give `sheet`"):
        read_table(tmp_path / "a.xlsx", None)
    with pytest.raises(InputError, match="did you mean `summer`"):
        read_table(tmp_path / "a.xlsx", "sumer")


def test_a_table_keeps_its_numbers_and_refuses_a_hole(tmp_path):
    path = tmp_path / "tariff.csv"
    path.write_text("Tariff\nband,edge,Price (EUR)\nnight,6,0.1\nday,22,0.3\nlate,,0.2\n")
    table = read_table(path, None)
    assert set(table) == {"edge", "Price (EUR)", "price_eur"}
    assert (table["edge"], table["price_eur"][0]) == ((6, 22), Fraction(1, 10))
    path.write_text("edge,price\n6,\n22,0.3\n")
    with pytest.raises(InputError, match="row 2: column `price` is empty"):
        read_table(path, None)
