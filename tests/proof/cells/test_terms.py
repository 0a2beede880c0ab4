"""Splitting a reward into its terms, and adding the parts' bounds."""

from fractions import Fraction

import numpy as np
import pytest
from cases.random_hints import objective_of
from oracles.exact_runs import Case

from verified_bounds.proof.cells.per_step import CellHints
from verified_bounds.proof.cells.terms import TermHints, summed, terms_of


def paying(reward, **more):
    table = {"horizon": 1, "reward": reward, "start": {"x": [-1, 1]}, "next": {"x": "x"}}
    return objective_of(Case(table | more).load())


def test_weights_that_meet_add_up():
    assert sorted(terms_of(paying("3*x - (x - x**2*2)/4")).values()) == [Fraction(1, 2), Fraction(11, 4)]


@pytest.mark.parametrize("more", [{"final_reward": "-5"}, {"return": "min"}])
def test_only_a_plain_sum_has_terms(more):
    assert terms_of(paying("x + x**2", **more)) == {}


def test_a_weight_that_a_checker_may_refuse_gives_no_terms():
    assert terms_of(paying("x*1e-400*1e-400*1e-400"))
    assert terms_of(paying("x*1e-400*1e-400*1e-400*1e-400")) == {}


def test_the_sum_is_rounded_down():
    assert summed(paying("x"), [1.0, -1e-30]).bound == np.nextafter(1.0, 0.0)


def test_no_part_is_left_out_for_want_of_cells():
    objective = paying("x - 5")
    terms = tuple((name,) for name in terms_of(objective))
    with pytest.raises(ValueError, match="cells for each part"):
        TermHints(terms, (CellHints(()),)).prove(objective)
