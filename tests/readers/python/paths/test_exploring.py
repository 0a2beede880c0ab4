import math
import random
from fractions import Fraction

import numpy as np
import pytest
from cases.tracing import problem_of, traced
from hypothesis import given, settings
from hypothesis import strategies as st

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.exact import Undefined, enclose


def ops_of(function):
    problem = problem_of(function)
    return [problem.graph[node].op for node in problem.graph.ancestors([problem.reward])]


def exactly(problem, **point):
    low, high = enclose(problem.graph, problem.reward, {"step": 0, "x": 0, "y": 0, **point})
    assert low == high
    return low


def clamps_in_turn(x, y):
    if y > 2:
        y = 2
    if y < -2:
        y = -2
    x += 3 * y
    if x >= 1:
        x = 1
    return x * x + y


def saturated(u):
    return max(-2, min(2, u))


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda x, y: x if x < y else y, "min(x, y)"),
        (lambda x: x if x >= 0 else 0, "max(x, 0)"),
        (lambda x: -x if x < 0 else x, "abs(x)"),
        (lambda x: x + (x if x < 1 else 1), "x + min(x, 1)"),
        (lambda x: np.where(x > 2, 2, x), "min(x, 2)"),
        (lambda x, y: x if x < 1 else y, "x if x < 1 else y"),
        (lambda x: x if x < 1 else 2, "x if x < 1 else 2"),
        (lambda x, y: x > 1 and y < 2, "x > 1 and y < 2"),
        (lambda x, y: x > 1 or not y < 2, "x > 1 or not (y < 2)"),
        (lambda x: 0 <= x < 1, "0 <= x < 1"),
        (lambda x, y: x**2 if y > 0 else x**3, "x**2 if y > 0 else x**3"),
        (lambda step: [5, 7, 6][step], "[5, 7, 6][step]"),
        (lambda step, x: np.array([5.0, 7.0])[step % 2] * x, "[5*x, 7*x][step % 2]"),
    ],
)
def test_paths_join_into_the_formula_that_a_file_would_have(function, formula):
    assert traced(function) == formula


def test_clamps_leave_no_fork():
    for function in (clamps_in_turn, lambda x: 0.1 * saturated(x) ** 2 / 3, lambda x, y: sorted([x, y])[0]):
        assert Op.SELECT not in ops_of(function)


def test_a_near_clamp_stays_a_fork():
    problem = problem_of(lambda x: 1.0 if x > 10 else 0.1 * x)
    assert exactly(problem, x=20) == 1 != exactly(problem, x=10)


def test_tests_in_turn_do_not_multiply_the_graph():
    def bonuses(x, y):
        for k in range(8):
            y = y + (k if x * k > 1 else np.sin(x))
        return y

    assert ops_of(bonuses).count(Op.SELECT) <= 8


_TERMS = st.sampled_from(["x", "y", "0", "1", "2", "-x", "x + y", "2*x", "x*y", "y - 1", "abs(y)"])
_TESTS = st.builds("{} {} {}".format, _TERMS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), _TERMS)
_STATEMENTS = st.builds(
    "    if {0}: {1} = {2}\n    {3} = {4}".format, _TESTS, *[st.sampled_from("xy"), _TERMS] * 2
)
_CLAMPS = st.builds(
    "    if {0} {1} {2}: {0} = {2}".format, st.sampled_from("xy"), st.sampled_from(["<", ">="]), _TERMS
)


@settings(max_examples=60)
@given(st.lists(_STATEMENTS | _CLAMPS, min_size=1, max_size=5), _TERMS)
def test_any_program_equals_its_trace_exactly_even_at_ties(statements, result):
    names = {}
    exec("\n".join(["def f(x, y):", *statements, f"    return {result}"]), names)
    problem = problem_of(names["f"])
    for x in map(Fraction, ("-2", "-1", "0", "1/2", "1", "2", "3")):
        for y in map(Fraction, (-1, 0, 1, 2, 3)):
            assert exactly(problem, x=x, y=y) == names["f"](x, y)


def test_a_path_that_raises_is_undefined_and_says_why():
    def guarded(x):
        if x > 2:
            raise ValueError("too far")
        return x

    problem = problem_of(guarded)
    assert exactly(problem, x=2) == 2
    with pytest.raises(Undefined, match=r"test_exploring.py, line \d+ .* too far"):
        exactly(problem, x=3)


def test_an_index_outside_its_list_is_undefined():
    problem = problem_of(lambda step: [5, 7][step - 1])
    assert [exactly(problem, step=step) for step in (1, 2)] == [5, 7]
    for step in (0, 3):
        with pytest.raises(Undefined):
            exactly(problem, step=step)


def endless(x):
    while x > 1:
        x = x - 1
    return x


def swallowing(x):
    try:
        return math.sqrt(x)
    except Exception:
        return 0


PLAIN = np.zeros(2)


def in_place(x):
    PLAIN[0] = x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: math.cos(x),
            r"reward: .*test_exploring.py, line \d+ \(`.*`\): `math.cos` .* write `np.cos`",
        ),
        (lambda x: math.pi * math.atan2(x, 1), "write `np.atan2`"),
        (swallowing, "write `np.sqrt`"),
        (lambda x: float(x), r"leave out `float"),
        (lambda x: int(x), r"np.trunc"),
        (in_place, r"PLAIN\[0\] = x.*np.array"),
        (lambda x: np.array([x], dtype=np.float16)[0], "float16 cannot be traced"),
        (lambda x: np.nextafter(x, 1), "`nextafter` cannot be traced"),
        (lambda x, y: (x > 0) & y, "bracket them"),
        (lambda x: x + np.nan, "not a real number"),
        (lambda x: "x", "not a str"),
        (lambda x: x.real_part, "line .*no attribute `real_part`"),
        (lambda x: None, "returns nothing"),
        (lambda x: [x, x][2], "IndexError"),
        (lambda x: (x, x), "list of 2 where one number"),
        (lambda x: (x, x) if x > 0 else x, "different shapes"),
        (endless, "limit of 100 tests"),
        (lambda x: sum(1 for k in range(11) if x > k), "limit of 1,024 paths"),
        (lambda x: 1 if x > random.random() else 0, "same result for the same arguments"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_the_fix(function, message):
    with pytest.raises(InputError, match=message):
        problem_of(function)
