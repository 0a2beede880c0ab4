import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.model.logs.column import Exact, join_columns
from verified_bounds.readers.logs.sheets.decimals import read_decimals


def assert_exact_and_tight(column, expected):
    assert [column.value(row) for row in range(len(column))] == expected
    low, high = column.ends
    assert low.tolist() == [float_down(value) for value in expected]
    assert high.tolist() == [float_up(value) for value in expected]


def assert_read(numerals):
    column, unread = read_decimals(pl.Series(numerals))
    assert not unread.any()
    assert_exact_and_tight(column, [Fraction(Decimal(numeral)) for numeral in numerals])


def test_edges_of_the_grammar_and_of_the_doubles():
    assert_read(
        ["0", "-0.000", "0e999", "+5", "5.", ".5", "-.5E+1", "00120.0340", "1e400", "-1e400", "1e-400"]
    )
    assert_read(["4.9e-324", "2.2250738585072014e-308", "1.7976931348623158e308", "9007199254740993", "1e23"])
    assert_read(["9.999999999999999999e-01", "1" + "0" * 300, "0." + "0" * 300 + "1", "9" * 108])


def test_random_numerals_of_every_length():
    draw = random.Random(1)
    for most in (8, 17, 18, 19, 40, 108):
        sizes = [draw.randint(1, most) for _ in range(500)]
        assert_read(
            [
                f"{draw.randint(-(10**n) + 1, 10**n - 1)}e{draw.randint(-200, 200) // draw.choice((1, 8))}"
                for n in sizes
            ]
        )


def test_numerals_on_or_just_beside_a_double():
    draw = random.Random(2)
    doubles = [draw.uniform(-1e3, 1e3) for _ in range(300)]
    assert_read(
        [
            text
            for x in doubles
            for text in (repr(x), f"{x:.18e}", f"{x:.31e}", str(Decimal(x)), f"{Decimal(x)}01")
        ]
    )


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        ".",
        "-",
        "e5",
        "1e",
        "1e+",
        "1.2.3",
        "1 2",
        "--1",
        "0x10",
        "1_0",
        "nan",
        "1e401",
        "1e" + "9" * 30,
        "1" * 109,
    ],
)
def test_anything_else_is_marked_unread(text):
    assert read_decimals(pl.Series(["1", text, "2"]))[1].tolist() == [False, True, False]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_doubles_stay_exact_beside_decimals(doubles):
    decimals, _ = read_decimals(pl.Series(["0.1234567890123456789012"]))
    joined = join_columns([Exact.of_doubles(np.array(doubles)), decimals])
    assert_exact_and_tight(joined, [*map(Fraction, doubles), Fraction("0.1234567890123456789012")])


def test_one_value_in_two_spellings_is_one_value():
    decimals, _ = read_decimals(pl.Series(["0.50", "0.1"]))
    values, place = join_columns([decimals, Exact.of_doubles(np.array([0.5, 0.1]))]).distinct()
    assert values == [Fraction(1, 10), Fraction(0.1), Fraction(1, 2)]
    assert place.tolist() == [2, 0, 2, 1]
