"""The backup on made-up rows, against exact runs of those rows."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from cases.random_problems import examples, randoms
from hypothesis import given

from verified_bounds.halting import Halted
from verified_bounds.proof.quadratic import backup
from verified_bounds.proof.quadratic.linearisation import Linearised
from verified_bounds.proof.watch import Watch

NO_FACTS, ONE_EQUATION = np.zeros(0, np.int64), np.ones(1, np.int64)


def back_up(steps, multipliers):
    return backup.back_up(steps, multipliers, Watch())


def value(row, z):
    return sum(Fraction(entry) * symbol for entry, symbol in zip(row, z, strict=True))


def least_of_runs(rows, errors, weight):
    """One state and one disturbance, with every error at an end. The fact's product is paid with this weight."""
    least, runs = None, [(Fraction(start), 0) for start in (-1, 0, 1)]
    for row, error in zip(rows, errors.tolist(), strict=True):
        later = []
        slips = [
            [sign * Fraction(e) for sign, e in zip((a, b, b, a, 0), error, strict=True)]
            for a, b in product((-1, 1), repeat=2)
        ]
        for (state, total), push in product(runs, (-1, 1)):
            centres = [value(r, (1, state, push)) for r in row]
            for slip in slips:
                moved, paid, x, y, z = (c + s for c, s in zip(centres, slip, strict=True))
                later.append((moved, total + paid - weight * (x * y + z)))
        runs, least = later, min(total for _, total in later)
    return least


@examples(150)
@given(randoms())
def test_no_run_of_the_rows_earns_less(rng):
    steps, size = rng.randint(1, 2), rng.choice([1, 1, 1e-160, 1e100])
    rows = np.array([rng.choice([0, rng.uniform(-0.3, 0.3)]) for _ in range(steps * 15)]).reshape(steps, 5, 3)
    errors = np.array([rng.choice([0, 0, 0.1]) for _ in range(steps * 5)]).reshape(steps, 5)
    rows[:, 1], errors[:, 1], weight = size * rows[:, 1], size * errors[:, 1], size * rng.choice([0, 1, -5])
    multipliers = size * np.array([rng.choice([0, -1, 0.01, rng.random()]) for _ in range(3 * steps)])
    multipliers = multipliers.reshape(steps, 3)
    multipliers[:, 2] = weight
    bound = back_up(Linearised(rows, errors, 1, ONE_EQUATION, -np.inf), multipliers)
    assert -np.inf < bound <= least_of_runs(rows, errors, Fraction(weight))


@examples(200)
@given(randoms())
def test_rounding_is_paid_for_where_the_relaxation_is_exact(rng):
    """With its best multiplier, the least of c + b·e is c − |b|. The constant cancels it, so only rounding is left."""
    slope = rng.uniform(0.1, 10)
    rows = np.array([[[0, 0], [slope, -slope]]])
    bound = back_up(
        Linearised(rows, np.zeros((1, 2)), 1, NO_FACTS, -np.inf), np.array([[slope / 2 * (1 + 1e-9)]])
    )
    assert bound <= 0
    assert bound > -1e-10


def test_the_margin_is_on_the_safe_side():
    for paid in (-3.0, 3.0):
        rows = np.array([[[0, 0], [paid, 0]]])
        bound = back_up(Linearised(rows, np.zeros((1, 2)), 1, NO_FACTS, -np.inf), np.zeros((1, 1)))
        assert bound == pytest.approx(paid - 3 * backup._MARGIN, abs=1e-10)


@pytest.mark.parametrize("bad", [np.inf, np.nan, 1e308])
@pytest.mark.parametrize("where", ["row", "error"])
def test_a_number_out_of_range_gives_no_bound(bad, where):
    rows, errors = np.ones((2, 2, 2)), np.zeros((2, 2))
    (rows if where == "row" else errors)[:, 1] = bad
    assert back_up(Linearised(rows, errors, 1, NO_FACTS, -np.inf), np.ones((2, 1))) == -np.inf


def test_a_negative_multiplier_of_an_inequality_counts_as_0():
    rows = np.array([[[0, 0], [0, 0], [0, 0], [0, 0], [1, 0]]], float)  # the fact 1 ≥ 0
    assert (
        back_up(Linearised(rows, np.zeros((1, 5)), 1, np.zeros(1, np.int64), -np.inf), -np.ones((1, 2))) <= 0
    )


@pytest.mark.parametrize("shape", [(1, 1), (2, 0), (2, 2), (2,)])
def test_a_table_of_the_wrong_shape_is_refused(shape):
    with pytest.raises(ValueError, match="a multiplier for each"):
        back_up(Linearised(np.ones((2, 2, 2)), np.zeros((2, 2)), 1, NO_FACTS, -np.inf), np.ones(shape))


def test_a_halt_ends_the_backup():
    watch = Watch()
    watch.halt("time")
    with pytest.raises(Halted):
        steps = Linearised(np.ones((2, 2, 2)), np.zeros((2, 2)), 1, NO_FACTS, -np.inf)
        backup.back_up(steps, np.ones((2, 1)), watch)
