"""`certify` as a whole, on random problems: against exact runs, and against brute force."""

from fractions import Fraction

import pytest
from cases.random_problems import any_cases, examples, randoms, small_case
from drivers.certified import certified
from hypothesis import given
from oracles.brute_force import BruteForce
from oracles.exact_formulas import ends, within

EXACTLY = {"gap": 1e-9, "time_limit": 20}


def assert_equals(bound, least):
    assert bound <= least <= bound + 1e-6 * (1 + abs(least))


@examples(30)
@given(any_cases(), randoms())
def test_exact_runs_lie_within_the_bounds(case, rng):
    result = certified(case.load(), time_limit=0.15, method=rng.choice(["auto", "cells", "tubes"]))
    assert all(within(result.lower, run.total, result.upper) for run in case.runs(rng, 20))


@examples(40)
@given(randoms().map(small_case))
def test_the_bounds_equal_brute_force(case):
    result = certified(case.load(), **EXACTLY)
    assert_equals(result.lower, BruteForce(case).least())
    assert_equals(-result.upper, BruteForce(case, -1).least())


@examples(12)
@given(randoms().map(lambda rng: small_case(rng, likely=True)))
def test_excursions_and_the_mean_equal_brute_force(case):
    result = certified(case.load(), excursions=2, side="lower", **EXACTLY)
    for row in result.curve:
        assert_equals(row["lower"], BruteForce(case, excursions=row["excursions"]).least())
    assert result.sure_lower <= BruteForce(case, excursions=case.table["horizon"]).least()
    assert result.expected_lower <= BruteForce(case, mean=True).least()


def is_in(start, box):
    return all(box[name][0] <= x <= box[name][1] for name, x in start.items() if name in box)


@pytest.mark.parametrize(("option", "sign"), [("at_least", 1), ("at_most", -1)])
@examples(25)
@given(randoms().map(small_case), randoms())
def test_verdicts_shares_and_boxes_agree_with_brute_force(option, sign, case, rng):
    starts = BruteForce(case, sign).by_start()
    goal = rng.choice([value for _, value in starts if value is not None]) + Fraction(
        rng.choice([-1, 1]), 1000
    )
    failing = [start for start, value in starts if value is not None and value < goal]
    result = certified(case.load(), time_limit=10, **{option: sign * goal})
    assert result.verdict == ("refuted" if failing else "proved")
    excluded = [start for start, value in starts if value is None]
    assert result.share <= 1 - Fraction(len(failing), len(starts) - len(excluded))
    assert not any(is_in(start, box) for start in failing + excluded for box in result.boxes)


@examples(20)
@given(any_cases(), randoms())
def test_no_run_from_a_proved_box_fails(case, rng):
    runs = case.runs(rng, 30)
    goal = Fraction(float(ends(rng.choice(runs).total)[0])) if runs else 0
    result = certified(case.load(), time_limit=0.15, at_least=goal)
    failing = [run.states[0] | run.parameters for run in runs if not within(goal, run.total, None)]
    assert not any(is_in(start, box) for start in failing for box in result.boxes)
    assert not (failing and result.verdict == "proved")
    assert result.verdict != "refuted" or (
        result.worst["confirmed"] and result.worst["return"] <= float(goal)
    )
