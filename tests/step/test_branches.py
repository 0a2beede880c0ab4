"""Every exact value of random formulas lies in the affine forms of one branch."""

from fractions import Fraction

import numpy as np
import pytest
from cases.random_hints import objective_of
from cases.random_problems import TEMPLATES, examples, fill, formula, randoms
from hypothesis import given
from oracles.exact_forms import fits, is_well_formed
from oracles.exact_formulas import TooClose, Undefined, evaluate
from oracles.exact_runs import Case, pick

from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.proof.cells.images import project
from verified_bounds.step.hints import MOST_BRANCHES
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS, UNDEFINED

PARTIAL = ["sqrt({a})", "log({a})", "{a}/{b}", "{a}**{b}", "{a} % {b}", "{a}**-3", "tan({a})", "asin({a})"]
PARTIAL += ["acos({a})", "atan2({a}, {b})", "exp({a})", "cosh({a})", "sinh({a})", "[{a}, {b}][{a}]"]
ORDINARY = [0.0, 1.0, -1.0, 0.5, 0.1, -0.3, 2.0, -1.5, 0.7]
CROWD = " + ".join(f"(x < {k}/60)" for k in range(1, 60))  # uses up every fork
EXTREME = [0.0, 5e-324, 1e-310, 1e-300, 1e-160, 1e-17, 1.0, 700.0, 2.0**53, 1e154, 1e300, 1.7e308]


def branches(reward, low, high, next_x="x", next_y="y", terminal="0", integer=()):
    """The kinds, and rows in the order x, y, next.x, next.y, reward."""
    table = {"horizon": 2, "reward": reward, "terminal": terminal, "integer": list(integer)}
    case = Case(table | {"start": {"x": 0, "y": 0}, "next": {"x": next_x, "y": next_y}})
    boxes = np.array([low], float), np.array([high], float), np.zeros((1, 0), np.uint8)
    (images,) = project(objective_of(case.load()), 0, *boxes)
    return images.kinds, images.forms[:, [3, 4, 0, 1, 2]]


def random_side(rng, extreme):
    if extreme:
        low, high = sorted(rng.choice([-1, 1]) * rng.choice(EXTREME) for _ in range(2))
        return rng.choice([(low, high), (low, high), (low, low), (low, float(np.nextafter(low, np.inf)))])
    low = rng.choice([*ORDINARY, rng.uniform(-3, 3)])
    return low, low + rng.choice([0, 1e-15, 1e-8, 1e-3, 0.1, 0.5, 1, 3])


def assert_covered(rng, reward, sides, next_x="x", next_y="y", terminal="0", integer=()):
    kinds, forms = branches(reward, *zip(*sides, strict=True), next_x, next_y, terminal, integer)
    wanted = {CONTINUES: [0, 1, 2, 3, 4], ENDS: [0, 1, 4]}
    for way, rows in wanted.items():
        assert all(is_well_formed(row) for branch in forms[kinds & way != 0] for row in branch[rows])
    for _ in range(6):
        x, y = (pick(tuple(map(Fraction, side)), rng) for side in sides)
        names = {"x": x, "y": round(y) if integer else y}
        try:
            way = ENDS if evaluate(terminal, names) else CONTINUES
            values = [evaluate(["x", "y", next_x, next_y, reward][row], names) for row in wanted[way]]
            covered = any(fits(branch[wanted[way]], values, 2) for branch in forms[kinds & way != 0])
        except Undefined:
            covered = False
        except TooClose:
            continue
        assert covered or (kinds & DOUBTFUL).any(), (reward, next_x, next_y, terminal, sides, names)


@pytest.mark.parametrize("template", TEMPLATES + PARTIAL)
@examples(6)
@given(randoms())
def test_each_function_is_covered(template, rng):
    reward = fill(rng, template, *rng.choice([("x", "y"), ("(x + y)", "(x - 0.3*y)"), ("x", "x")]), "(x < y)")
    extreme = rng.random() < 0.4
    assert_covered(rng, reward, [random_side(rng, extreme), random_side(rng, extreme)])


@examples(250)
@given(randoms())
def test_formulas_with_shared_parts_are_covered_jointly(rng):
    templates, whole = TEMPLATES + PARTIAL * (rng.random() < 0.3), rng.random() < 0.25
    names = ["x", "y", *(formula(rng, ["x", "y"], 1, templates) for _ in range(2))]
    reward, next_x, next_y = (formula(rng, names, rng.randint(0, 2), templates) + " + x" for _ in range(3))
    sides = [random_side(rng, rng.random() < 0.15) for _ in range(2)]
    if whole:
        sides[1], next_y = (rng.randint(-3, 0), rng.randint(0, 3)), "y"
    terminal = rng.choice(["0", f"{rng.choice(names)} < {rng.choice(['0', 'x', '0.5'])}"])
    assert_covered(rng, reward, sides, next_x, next_y, terminal, ["y"] * whole)


@pytest.mark.parametrize("term", ["(x < {k}/40)", "(y if sin(9*x + {k}) < y else x)", "floor(x + y/{k})"])
@examples(5)
@given(randoms())
def test_more_forks_than_there_is_room_for(term, rng):
    total = " + ".join(term.format(k=k) for k in range(1, 60))
    assert 1 < len(branches(total, [0, 0], [1, 0.9], total)[0]) <= MOST_BRANCHES
    assert_covered(rng, total, [(0, 1), (0, 0.9)], total)


@pytest.mark.parametrize("reward", ["5 if y < 0.5 else -5", "-5 if y < 0.5 else 5"])
@examples(5)
@given(randoms())
def test_an_if_with_no_fork_left_keeps_both_sides(reward, rng):
    assert_covered(rng, reward, [(0, 1), (0, 1)], CROWD)


@examples(10)
@given(randoms())
def test_an_end_with_no_fork_left_may_be_reached_or_not(rng):
    assert_covered(rng, "x", [(0, 1), (0, 1)], terminal=f"{CROWD} < 200*y - 70")


def test_constants_between_the_same_doubles_stay_apart():
    _, forms = branches("(x < sqrt(2 + 1e-30)) - (x < sqrt(2 + 2e-30))", [1, 0], [2, 0])
    assert forms[:, 4, LOW].min() <= -1


def test_a_condition_and_its_opposite_are_one_fork():
    _, forms = branches("(x < 4) + (x >= 4)", [0, 0], [8, 0])
    assert forms[:, 4, [LOW, HIGH]].tolist() == [[1, 1], [1, 1]]


def test_a_fork_on_whole_numbers_leaves_no_overlap():
    _, forms = branches("y < 2", [0, 0], [0, 4], integer=["y"])
    assert sorted(forms[:, 1, [LOW, HIGH]].tolist()) == [[0, 1], [2, 4]]


def test_only_the_side_taken_has_to_be_defined():
    assert not (branches("sqrt(x) if x >= 0 else log(-1 - x*2 + 2)", [-1, 0], [1, 0])[0] & DOUBTFUL).any()
    assert branches("0*sqrt(x)", [-1, 0], [1, 0])[0].tolist() == [DOUBTFUL]
    assert branches("sqrt(x)", [-2, 0], [-1, 0])[0].tolist() == [DOUBTFUL | UNDEFINED]


def test_an_error_that_is_used_twice_cancels():
    _, forms = branches("2*sin(x) - sin(x) - sin(x)", [0, 0], [2, 0])
    assert -1e-12 < forms[0, 4, LOW] <= 0 <= forms[0, 4, HIGH] < 1e-12
