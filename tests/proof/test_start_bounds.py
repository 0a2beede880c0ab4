from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of, random_partition
from cases.random_problems import randoms
from hypothesis import given
from hypothesis import strategies as st

from verified_bounds.proof.objective import Box
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.proof.start_bounds import StartBounds


def start_of(ends, keys=""):
    return objective_of(
        problem_of(f'horizon = 1\nreward = "x"\nnext.x = "x"\nstart.x = {ends}\n{keys}')
    ).start


def halves(start, cut, values):
    partition = Partition(np.array([0, LEAF, LEAF]), np.array([cut, 0, 0], float))
    return StartBounds(start, partition, partition.least_below(np.array([0, *values], float)))


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [
        ("0", "1", 0.25),
        ("1000000.1", "1000000.2", 1000000.125),
        ("1000000000000000.01", "1000000000000000.9", 1e15 + 0.875),
        ("0", "1e-323", 5e-324),
        ("-1.7e308", "1.7e308", 1e308),
    ],
)
def test_a_share_is_never_overstated(low, high, cut):
    left = (Fraction(cut) - Fraction(low)) / (Fraction(high) - Fraction(low))
    start = start_of(f"[{low}, {high}]")
    assert halves(start, cut, [1, 0]).share(Fraction(1)) <= left
    assert halves(start, cut, [0, 1]).share(Fraction(1)) <= 1 - left


@given(st.integers(3, 1000), st.floats(0.5, 0.999))
def test_a_share_is_not_overstated_by_rounding(high, part):
    cut = part * high
    assert halves(start_of(f"[0, {high}]"), cut, [0, 1]).share(Fraction(1)) <= 1 - Fraction(cut) / high


def test_a_share_counts_whole_values():
    share = halves(start_of("[0, 4]", 'integer = ["x"]'), 0.5, [0, 1]).share(Fraction(1))
    assert 0.8 - 1e-12 < share <= Fraction(4, 5)


def test_a_threshold_between_doubles_is_not_rounded_down():
    assert StartBounds.flat(start_of("[0, 1]"), 0.3).share(Fraction("0.3")) == 0
    assert StartBounds.flat(start_of("[0, 1]"), 0.1).share(Fraction("0.1")) == 1


def test_an_empty_set_proves_nothing():
    nothing = StartBounds.flat(start_of("[0, 1]"), np.inf)
    assert (nothing.bound, nothing.share(Fraction(0))) == (-np.inf, 0)


@given(randoms())
def test_raised_bounds_say_only_what_one_of_their_proofs_does(rng):
    start = Box.exactly(np.zeros(2), np.full(2, 2.0), np.array([0, rng.randint(0, 1)]))
    points = np.array([[rng.randint(0, 8) / 4, rng.randint(0, 2)] for _ in range(30)])

    def start_bounds():
        partition = random_partition(rng, points, 6)
        return StartBounds(
            start, partition, partition.least_below(np.array([rng.random() for _ in partition.tree.cut]))
        )

    def best_at(found, point):
        leaves, low, high = found.pieces
        return found.values[leaves[((low <= point) & (point <= high)).all(axis=1)]].max()

    first, second = start_bounds(), start_bounds()
    for point in points:
        one, other = best_at(first, point), best_at(second, point)
        assert one <= best_at(first.raised_by(second), point) <= max(one, other)
