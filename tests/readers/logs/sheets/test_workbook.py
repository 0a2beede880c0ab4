import datetime
import zipfile
from fractions import Fraction

import pytest
import xlsxwriter
from cases.logged import exact_values, read_log

from verified_bounds.errors import InputError
from verified_bounds.readers.logs.tables import read_table


def workbook(folder, cells, change=lambda book, tab: None, edits=()):
    """Prices in C3 and below, beside their hours. A pair is a formula and its stored value."""
    path = folder / "t.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "d mmm"}) as book:
        tab = book.add_worksheet()
        tab.write_column(1, 1, ["hour", *range(len(cells))])
        for row, cell in enumerate(["price", *cells], 1):
            tab.write(row, 2, *((cell[0], None, cell[1]) if isinstance(cell, tuple) else (cell,)))
        change(book, tab)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for old, new in edits:
                content = content.replace(old, new)
            archive.writestr(name, content)
    return path


CALCULATED = [(b' fullCalcOnLoad="1"', b"")]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["=2*10", "=2*12"], {}, "row 3: .*never calculated"),
        ([5, ("=2*10", 20), "=2*12"], {}, "row 5: .*never calculated"),
        ([5, "=2*12"], {"edits": [*CALCULATED, (b"</f><v>0</v>", b"</f><v/>")]}, "row 4: .*never calculated"),
        ([("=2*10", 7)], {"change": lambda book, _: book.set_calc_mode("manual")}, "row 3: .*never"),
        ([5, 6, ("=1/0", "#DIV/0!")], {}, "row 5: .*#DIV/0!"),
        ([5, datetime.date(2024, 5, 1)], {}, "row 4: .*date"),
        ([980, "1.200"], {}, "row 4: .*thousands"),
        ([5, 6, ("=SUM(C3:C4)", 11)], {}, "row 5: its formula sums up"),
        ([5, 6, 7], {"change": lambda book, tab: tab.merge_range("C4:C5", 6, None)}, "row 5: .*merged"),
        ([5, 6, 7], {"change": lambda _, tab: tab.set_row(3, None, None, {"hidden": 1})}, "row 4: .*hidden"),
    ],
)
def test_a_cell_without_a_sure_value_is_refused(tmp_path, cells, options, message):
    with pytest.raises(InputError, match=message):
        tuple(read_table(workbook(tmp_path, cells, **options))["price"])


def test_calculated_formulas_percentages_and_three_decimals_are_read(tmp_path):
    def percent(book, tab):
        tab.write("C6", 0.05, book.add_format({"num_format": "0%"}))
        tab.merge_range("B1:C1", "Tariff", None)

    path = workbook(tmp_path, [("=2*490", 980), ("=1-1", 0), 1.234, None], percent, CALCULATED)
    assert read_table(path)["price"] == (980, 0, Fraction("1.234"), Fraction("0.05"))


def test_a_merged_label_covers_its_rows_and_an_unused_formula_does_no_harm(tmp_path):
    def runs(book, tab):
        tab.write_column("E2", ["check", "=C3*2"])
        tab.write("A2", "run")
        tab.merge_range("A3:A4", "a", None)
        tab.merge_range("A5:A6", "b", None)

    path = workbook(tmp_path, [1, 2, 50, 51], runs)
    log = read_log({"files": path.name, "episode": "run", "columns": {"x": "price"}}, tmp_path, ["x"], [])
    assert exact_values(log, "next.x") == [2, 51]
