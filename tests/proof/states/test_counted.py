"""Where the states can be counted, the bound is the exact one."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from cases.random_hints import objective_of
from cases.random_problems import examples, randoms, small_case
from hypothesis import given
from oracles.brute_force import BruteForce
from oracles.exact_runs import Case

from verified_bounds.errors import UnreadableCertificate
from verified_bounds.halting import Halted
from verified_bounds.model.fields import Fields
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.states.counted import StateHints
from verified_bounds.proof.states.transitions import Transitions
from verified_bounds.search.states.probes import countable

WALK = {
    "horizon": 4,
    "integer": ["x", "w"],
    "start": {"x": [0, 3]},
    "disturbance": {"w": [0, 2]},
    "next": {"x": "x + w"},
    "reward": "x",
}


def plain_hints(objective):
    denominators = countable(objective)
    denominators = 0 * objective.start.whole if denominators is None else denominators
    return StateHints(Partition.whole(), denominators, np.zeros(0, np.int64), np.zeros(0), 10**5)


def proved(table, side="lower", **changes):
    objective = objective_of(Case(table).load(), side)
    return replace(plain_hints(objective), **changes).prove(objective).bound


def assert_exact(bound, exact):
    assert bound <= exact
    assert bound == pytest.approx(float(exact), rel=1e-12, abs=1e-12)


@examples(120)
@given(randoms())
def test_the_bound_is_that_of_brute_force(rng):
    case, side = small_case(rng), rng.choice(["lower", "upper"])
    objective = objective_of(case.load(), side)
    assert_exact(plain_hints(objective).prove(objective).bound, BruteForce(case, objective.sign).least())


@pytest.mark.parametrize("mean", [False, True])
@examples(30)
@given(randoms())
def test_excursions_and_the_mean_are_those_of_brute_force(mean, rng):
    case, excursions = small_case(rng, likely=True), rng.randint(0, 2)
    case.table["horizon"] = min(case.table["horizon"], 3)
    objective = objective_of(case.load(), rng.choice(["lower", "upper"]), excursions, mean)
    exact = BruteForce(case, objective.sign, excursions, mean).least()
    assert_exact(plain_hints(objective).prove(objective).bound, exact)


@pytest.mark.parametrize(
    "reward",
    ["floor(0.1*(10*x))", "0.1*x < 0.3", "0.1*x <= 0.3", "0.1*x == 0.3", "(0.1*x) % 0.3", "ceil(x/0.3)"],
)
@pytest.mark.parametrize("side", ["lower", "upper"])
def test_ties_between_decimals_are_decided(reward, side):
    table = WALK | {"horizon": 1, "start": {"x": 3}, "reward": reward}
    assert_exact(proved(table, side), BruteForce(Case(table), 1 if side == "lower" else -1).least())


def test_a_sum_is_rounded_down():
    table = WALK | {"horizon": 2, "reward": "1 if step == 0 else -2**-60"}
    assert_exact(proved(table), 1 - Fraction(1, 2**60))


def test_all_ways_to_a_decimal_meet():
    table = WALK | {"horizon": 60, "integer": ["w"], "start": {"x": 0}, "next": {"x": "min(x + 0.1*w, 2)"}}
    assert_exact(proved(table, "upper", most=21), -Fraction(109))


@pytest.mark.parametrize("denominator", [1, 5, 15])
def test_a_false_denominator_proves_nothing(denominator):
    table = WALK | {"integer": ["w"], "start": {"x": 0}, "next": {"x": "x + 0.1*w"}}
    assert proved(table, "upper", denominators=np.array([denominator])) == -np.inf


def test_steps_that_read_alike_share_their_transitions():
    table = WALK | {"horizon": 9, "assume": ["x > 0"], "reward": "[0.1, 0.7, -0.2][step % 3]*x"}
    assert Transitions(objective_of(Case(table).load()), [1]).phases.tolist() == [0, 1, 2, 3, 1, 2, 3, 1, 8]
    assert_exact(proved(table), BruteForce(Case(table)).least())


@pytest.mark.parametrize("combine", ["sum", "min", "max"])
def test_only_an_undefined_formula_that_a_run_reaches_leaves_no_bound(combine):
    table = WALK | {"return": combine, "discount": Decimal("0.5")}
    assert proved(table | {"reward": "1/(x - 9)"}) == -np.inf
    assert proved(table | {"reward": "floor(sqrt(8 - x))"}) == -np.inf
    assert proved(table | {"reward": "1/(x - 10)", "next": {"x": "x + w + 0*(1 // (x - 8))"}}) > -np.inf


def test_a_rounded_disturbance_moves_all_states_together():
    table = {
        "horizon": 5,
        "integer": ["x", "y"],
        "start": {"x": 0, "y": 0},
        "disturbance": {"w": [-2, 2]},
        "next": {"x": "x + round(w)", "y": "y - round(w)"},
        "reward": "-abs(x + y) + w",
    }
    assert proved(table) == -10


def test_every_combination_of_splits_from_a_lone_box_is_followed():
    table = {
        "horizon": 3,
        "integer": ["x", "y"],
        "start": {"x": 0, "y": 0},
        "disturbance": {"u": [0, 1], "v": [0, 1]},
        "next": {"x": "x + (u < 0.5)", "y": "y + (v < 0.5)"},
        "reward": "x + y",
    }
    assert proved(table, "upper") == -6


def test_too_many_states_prove_nothing_and_limits_are_obeyed():
    assert proved(WALK, most=9) == -np.inf < proved(WALK, most=10)
    assert proved(WALK | {"start": {"x": [0, 10**18]}}, most=2**30) == -np.inf
    assert proved(WALK | {"disturbance": {"w": [0, 10**9]}}) == -np.inf
    objective = objective_of(Case(WALK | {"start": {"x": [0, 10**8]}}).load())
    objective.watch.room = 10**6
    with pytest.raises(Halted):
        replace(plain_hints(objective), most=2**30).prove(objective)


def test_many_splits_stop_at_the_memory_limit():
    reward = " + ".join(f"(w < {i}/100)" for i in range(100))
    table = WALK | {"horizon": 1, "integer": ["x"], "start": {"x": 0}, "next": {"x": "x"}, "reward": reward}
    objective, edges = objective_of(Case(table).load()), np.linspace(0, 2, 2000)
    objective.watch.room = 10**6
    with pytest.raises(Halted):
        replace(plain_hints(objective), sides=np.zeros(len(edges), np.int64), edges=edges).prove(objective)


@pytest.mark.parametrize(
    "changes",
    [
        {"denominators": np.array([-1])},
        {"denominators": np.array([2**31])},
        {"denominators": np.array([1, 1])},
        {"sides": np.array([1]), "edges": np.zeros(1)},
        {"sides": np.array([0]), "edges": np.full(1, np.nan)},
        {"edges": np.zeros(1)},
        {"most": 2**31},
    ],
)
def test_damaged_hints_are_refused(changes):
    objective = objective_of(Case(WALK).load())
    with pytest.raises(UnreadableCertificate):
        StateHints.from_data(Fields(*replace(plain_hints(objective), **changes).to_data()), objective)
