"""Corners of one backup that random problems seldom reach, for each kind of proof."""

from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of

from verified_bounds.proof.cells.per_step import CellHints
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.step.hints import MOST_BRANCHES

PLAIN = [
    CellHints(()),
    SharedHints(
        np.array([[-2.0], [2.0]]),
        Partition(np.array([0, -1, -1]), np.full(3, -0.5)),
        np.zeros((3, 0), np.uint8),
    ),
    TubeHints(Partition.whole(), 4, 4),
]
every_kind = pytest.mark.parametrize("hints", PLAIN, ids=lambda hints: hints.kind)


def bounds(hints, text):
    problem = problem_of(f"horizon = 2\n{text}")
    return hints.prove(objective_of(problem)).bound, -hints.prove(objective_of(problem, "upper")).bound


@every_kind
@pytest.mark.parametrize("test", ["< 1", "> 0"])
def test_a_run_may_end_or_go_on_where_no_fork_is_left(hints, test):
    crowd = " + ".join(f"(x < {k}/{2 * MOST_BRANCHES})" for k in range(1, 2 * MOST_BRANCHES))
    text = f'reward = 1\nterminal = "{crowd} {test}"\nstart.x = [0, 1]\nnext.x = -1'
    lower, upper = bounds(hints, text)
    assert lower <= 1 and upper >= 2
    assert (lower, upper) == pytest.approx((1, 2))


@every_kind
@pytest.mark.parametrize("discount", ["0.1", "0.7"])
def test_a_discount_between_doubles_is_rounded_by_the_sign_of_what_follows(hints, discount):
    text = f'discount = {discount}\nreward = "x < -0.75"\nstart.x = 0\nnext.x = -1'
    lower, upper = bounds(hints, text)
    assert lower <= Fraction(discount) <= upper
