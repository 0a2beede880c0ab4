import re
from fractions import Fraction

from drivers.commands import DRIFT, certified
from hypothesis import given
from hypothesis import strategies as st

from verified_bounds.proof.certificate.claim import shown
from verified_bounds.report import runs, sentences, terminal


@given(st.fractions(), st.fractions(min_value=0), st.integers(-280, 200))
def test_printed_bounds_are_rounded_outward(low, width, power):
    low, high = low * Fraction(10) ** power, (low + width) * Fraction(10) ** power
    _, printed_low, _, printed_high = sentences.between(shown(low), shown(high, -1)).split()
    assert Fraction(printed_low) <= low and high <= Fraction(printed_high)
    assert low - Fraction(printed_low) <= abs(low) / 10**4


def test_close_bounds_get_more_digits():
    assert sentences.between(-1.23456789, 2.5) == "between -1.23457 and 2.5"
    assert sentences.between(1000000.25, 1000001.5) == "between 1000000.25 and 1000001.5"


def test_a_probability_that_is_a_short_decimal_reads_as_one(tmp_path):
    result = certified(tmp_path, DRIFT.replace("= 11", "= 2").replace("0.95", "0.9"), side="lower")
    assert result.probability < 0.9
    assert "probability at least 0.9." in re.sub(r"\s+", " ", str(result))


def test_a_long_run_keeps_its_ends(tmp_path):
    rows = runs.run_rows(certified(tmp_path, DRIFT, side="lower").worst, 6)
    assert [row[0] for row in rows] == ["step", "0", "1", "2", "3", "...", "10"]


def test_a_wide_table_keeps_its_first_and_last_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    (line,) = terminal.table([[f"column{i}" for i in range(30)]])
    assert line.split() == ["column0", "column1", "...", "column29"]


@given(st.text())
def test_printable_text_is_one_line_without_controls(text):
    line = terminal.printable(text)
    assert len(line.splitlines()) <= 1 and not re.search(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e]", line)
