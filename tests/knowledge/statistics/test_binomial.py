from fractions import Fraction
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verified_bounds.knowledge.statistics.binomial import (
    at_most,
    largest_rank,
    refutes,
    rows_needed,
    supported_alpha,
)


def by_definition(count, trials, chance):
    hit, whole = chance.as_integer_ratio()
    terms = (comb(trials, i) * hit**i * (whole - hit) ** (trials - i) for i in range(min(count, trials) + 1))
    return Fraction(sum(terms), whole**trials)


@given(st.integers(-1, 32), st.integers(0, 30), st.fractions(0, 1, max_denominator=50))
def test_small_tails_are_exact(count, trials, chance):
    assert at_most(count, trials, chance) == (by_definition(count, trials, chance),) * 2


@pytest.mark.parametrize("count", [0, 10, 60, 90, 91, 140])
def test_large_tails_are_enclosed_tightly(count):
    chance = Fraction(31, 1033)
    low, high = at_most(count, 3000, chance)
    assert low < by_definition(count, 3000, chance) < high
    assert high - low < low / 10**30


def test_a_vanishing_tail_stays_short():
    low, high = at_most(0, 10**6, Fraction(1, 2))
    assert low == 0 < high < Fraction(1, 10**1000)
    assert high.denominator.bit_length() < 10**5


@pytest.mark.parametrize(
    ("alpha", "risk", "sizes"),
    [
        ("0.90", "0.05", [29, 46, 61, 76]),
        ("0.95", "0.05", [59, 93, 124, 153]),
        ("0.95", "0.01", [90, 130, 165, 198]),
        ("0.99", "0.05", [299, 473, 628, 773]),
        ("0.99", "0.01", [459, 662, 838, 1001]),
    ],
)
def test_wilks_sample_sizes(alpha, risk, sizes):
    alpha, risk = Fraction(alpha), Fraction(risk)
    for faces, size in enumerate(sizes, 1):
        assert rows_needed(faces, alpha, risk) == size
        assert [largest_rank(rows, faces, alpha, risk) for rows in (0, size - 1, size)] == [0, 0, 1]


def test_the_rank_is_the_largest_that_passes():
    alpha, risk = Fraction(19, 20), Fraction(1, 100)
    rank = largest_rank(5000, 4, alpha, risk)
    assert by_definition(4 * rank - 1, 5000, 1 - alpha) <= risk < by_definition(4 * rank + 3, 5000, 1 - alpha)


def test_an_alpha_that_no_log_could_support_ends_the_search():
    assert rows_needed(2, 1 - Fraction(1, 10**300), Fraction(1, 100)) > 10**18


@pytest.mark.parametrize(
    ("outside", "rows", "limit"), [(0, 100, 970486), (2, 100, 938380), (5, 1000, 989515)]
)
def test_clopper_pearson_limits(outside, rows, limit):
    alpha = supported_alpha(rows, outside, Fraction(1, 20))
    assert int(alpha * 10**6) == limit
    assert by_definition(outside, rows, 1 - alpha) <= Fraction(1, 20)


def test_no_rows_support_nothing_and_refute_nothing():
    assert supported_alpha(0, 0, Fraction(1, 20)) == 0
    assert not refutes(0, 0, Fraction(99, 100), Fraction(1, 1000))


def test_refuting_uses_the_upper_tail():
    first = next(k for k in range(101) if 1 - by_definition(k - 1, 100, Fraction(1, 20)) <= Fraction(1, 1000))
    assert [refutes(100, k, Fraction(19, 20), Fraction(1, 1000)) for k in (first - 1, first)] == [False, True]
