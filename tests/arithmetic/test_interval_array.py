import doctest
import math
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from verified_bounds.arithmetic import interval_array
from verified_bounds.arithmetic.interval_array import Interval, UndecidedComparison
from verified_bounds.errors import InputError


def ends(x):
    return x.low.tolist(), x.high.tolist()


@pytest.mark.parametrize(
    "value",
    [Fraction(1, 3), Decimal("0.1"), 2**53 + 1, -(10**400), np.int64(2**62 + 1), Decimal("1e-999999999")],
)
def test_numbers_that_are_not_doubles_are_enclosed(value):
    exact = int(value) if isinstance(value, np.integer) else value
    for x in (Interval(value), Interval([0.5, value])[1], Interval(0) + value, Interval(value, value)):
        low, high = ends(x)
        assert low < exact < high == math.nextafter(low, math.inf)


@pytest.mark.parametrize(
    "given",
    [
        (2, 1),
        (math.nan,),
        (0, [1, math.nan]),
        (math.inf,),
        (-math.inf, -math.inf),
        (Decimal("NaN"),),
        (2**60 + 2, 2**60 + 1),
        (Fraction(1, 3), 1 / 3),
        ("0.1",),
        (1j,),
        (None,),
        ([1, 2], [1, 2, 3]),
        ([[1], [1, 2]],),
    ],
)
def test_bad_ends_are_refused(given):
    with pytest.raises(InputError):
        Interval(*given)


def test_it_is_immutable_and_owns_its_ends():
    source = np.zeros(2)
    x = alias = Interval(source, 1)
    source[0] = 5
    x += 1
    assert (ends(alias), ends(x)) == (([0, 0], [1, 1]), ([1, 1], [2, 2]))
    with pytest.raises(ValueError, match="read-only"):
        x.low[0] = 9
    with pytest.raises(AttributeError):
        x.low = source


@pytest.mark.parametrize("ufunc", interval_array._UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_each_ufunc_agrees_with_numpy(ufunc):
    operands = np.random.default_rng(0).uniform(0.1, 0.9, (ufunc.nin, 3, 3))
    result, expected = ufunc(*operands[:-1], Interval(operands[-1])), ufunc(*operands)
    for found in (result.low, result.high) if isinstance(result, Interval) else (result,):
        np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_operators_broadcast():
    x = Interval([[-1], [2]], [[3], [4]])
    assert ends(np.array([1, -2]) * x) == ([[-1, -6], [2, -8]], [[3, 2], [4, -4]])
    assert ends(x[0, 0] ** 2) == (0, 9) and ends(x[0, 0] * x[0, 0]) == (-3, 9)
    assert ends(Interval([-2, 4]) ** [3, 0.5]) == ([-8, 2], [-8, 2])
    assert ends(np.clip(x, 0, 3.5).T) == ([[0, 2]], [[3, 3.5]])
    assert ends(np.where([True, False], x.reshape(2), 7)) == ([-1, 7], [3, 7])
    assert ends(np.stack([*x], axis=1)) == ends(x.T)
    assert np.exp(Interval(np.empty((0, 2)))).shape == (0, 2)


@pytest.mark.parametrize(
    ("left", "right"),
    [((5,), (5,)), ((2, 5), (5,)), ((5,), (2, 5, 3)), ((4, 2, 5), (5, 3)), ((2, 0), (0, 3))],
)
def test_matrix_products_hold_the_exact_product(left, right, monkeypatch):
    monkeypatch.setattr(interval_array, "_PRODUCTS_AT_ONCE", 8)
    a, b = (np.random.default_rng(len(shape)).normal(size=shape) for shape in (left, right))
    exact = np.vectorize(Fraction, [object])
    product = Interval(a) @ b
    assert product.shape == np.shape(a @ b) and product.contains(exact(a) @ exact(b)).all()
    assert (product.high - product.low < 1e-14).all()


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_sums(axis):
    whole = np.arange(105).reshape(3, 5, 7)
    assert ends(np.sum(Interval(whole, whole + 1), axis)) == (
        whole.sum(axis).tolist(),
        (whole + 1).sum(axis).tolist(),
    )
    assert 1000 * Fraction(0.1) in Interval(np.full(1000, 0.1)).sum()


def test_only_decided_comparisons_answer():
    x = Interval(1, 2)
    assert x < 3 and x >= 1 and x != 0 and x and Interval(2) == 2
    for undecided in (lambda: x < 2, lambda: x == x, lambda: bool(x - 1), lambda: max(x, x + 0.5)):
        with pytest.raises(UndecidedComparison):
            undecided()


def test_leaving_the_domain_is_marked_or_refused():
    roots = np.sqrt(Interval([-1, 1], 4)) + 1
    assert ends(roots) == ([1, 2], [3, 3])
    assert roots.undefined.tolist() == [True, False] and roots.sum().undefined
    with pytest.raises(InputError, match=r"log is undefined at every point of \[-2.0, -1.0\]"):
        np.log(Interval([1, -2], [2, -1]))


def test_nothing_falls_back_to_rounded_floats():
    x = Interval([1, 2])
    for unsupported in (
        float,
        np.asarray,
        np.log1p,
        np.mean,
        np.add.reduce,
        lambda x: np.add(x, 1, out=np.ones(2)),
    ):
        with pytest.raises(TypeError):
            unsupported(x)


def test_the_documented_examples_run():
    page = Path(__file__).parents[2] / "docs/arithmetic.md"
    for outcome in (doctest.testmod(interval_array), doctest.testfile(str(page), False, encoding="utf-8")):
        assert outcome.attempted and not outcome.failed
