"""Tiny problems of the kinds that have broken other tools: each one as reported, and its relatives."""

import json
import math
from fractions import Fraction
from pathlib import Path

import pytest
from cases.logged_problems import problem_of
from drivers.certified import certified
from oracles.exact_formulas import evaluate, within

import verified_bounds as vb

TRAPS = [json.loads(line) for line in Path(__file__).with_name("traps.jsonl").read_text().splitlines()]


def still(reward, x=0, y=0, horizon=1):
    return f'horizon = {horizon}\nreward = "{reward}"\nstart = {{x = {x}, y = {y}}}\nnext = {{x = "x", y = "y"}}\n'


def assert_bounds(text, worst, best, slack=None):
    """`worst` and `best` are formulas. The default slack is twice the default gap."""
    result, worst, best = certified(problem_of(text), time_limit=5), evaluate(worst, {}), evaluate(best, {})
    assert None not in (result.lower, result.upper)
    assert within(result.lower, worst, None) and within(None, best, result.upper)
    slack = 0.02 * max(abs(result.lower), abs(result.upper)) if slack is None else slack
    assert within(None, worst, result.lower + slack) and within(result.upper - slack, best, None)


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap["name"])
def test_a_reported_trap(trap):
    if "refused_naming" in trap:
        with pytest.raises(vb.InputError, match=trap["refused_naming"]):
            vb.certify(problem_of(trap["problem"]))
    else:
        assert_bounds(trap["problem"], trap["worst"], trap["best"], trap.get("within", math.inf))


@pytest.mark.parametrize(
    "reward",
    [
        *(
            "(0.1 + 0.2 - 0.3)*1e300",
            "(1e22 + 0.1 - 1e22)*10",
            "(1/3*3 - 1)*1e30",
            "1e-400*1e400",
            "0.3 % 0.1",
        ),
        *(
            "0.1 + 0.2 == 0.3",
            "floor(0.3/0.1)",
            "9007199254740993 - 9007199254740992",
            "round(2.5) + round(0.35*10)",
        ),
        *("sin(1e22)", "cos(2**1023)", "tan(2**200)", "sin(-1e15)", "cos(6381956970095103*2**797)"),
    ],
)
def test_constants_are_exact(reward):
    assert_bounds(still(reward), reward, reward, 1e-9)


@pytest.mark.parametrize("x", ["0.1", "0.3", "1.1", "1e-170", "1e150", "0.5"])
@pytest.mark.parametrize("reward", ["x*x", "x*x*x/x", "x + 1e-30*x", "1/x", "sqrt(x)", "x - 1e-25*x"])
def test_every_operation_rounds_outward(reward, x):
    if (reward, x) == ("x*x*x/x", "1e150"):
        x = "1e100"
    result, value = certified(problem_of(still(reward, x))), evaluate(reward, {"x": Fraction(x)})
    assert None not in (result.lower, result.upper)
    assert within(result.lower, value, result.upper)
    assert within(Fraction(repr(result.lower)), value, Fraction(repr(result.upper)))


EXTREMES = {
    "extrema inside the range": [
        ("sin(x)", "[1, 5]", 0, "-1", "1"),
        ("cos(x)", "[-1000001, -999990]", 0, "-1", "1"),
        ("cos(2*pi*x)", "[-0.1, 0.1]", 0, "cos(0.2*pi)", "1"),
        ("cosh(x)", "[-1, 2]", 0, "1", "cosh(2)"),
        ("x*(1 - x)", "[0, 1]", 0, "0", "0.25"),
    ],
    "negative bases": [
        ("x**3", "[-4, -2]", 0, "-64", "-8"),
        ("x**4", "[-2, 1]", 0, "0", "16"),
        ("x**-1", "[-4, -2]", 0, "-0.5", "-0.25"),
        ("x**-2", "[-4, -2]", 0, "1/16", "0.25"),
        ("x**0", "[-1, 1]", 0, "1", "1"),
        ("-x**2.0", "[-3, -1]", 0, "-9", "-1"),
    ],
    "branch cuts": [
        ("atan2(y, x)", "[-2, -1]", "[-1, 1]", "-pi", "pi"),
        ("atan2(y, x)", "[-2, -1]", "[0, 1]", "0.75*pi", "pi"),
        ("atan2(y, x)", "-1", "[-1e-300, 0]", "-pi", "pi"),
        ("wrap(x, -pi, pi)", "[3, 4]", 0, "-pi", "pi"),
        ("x % 1", "[0.5, 1]", 0, "0", "1"),
        ("x % -2", "[0, 1]", 0, "-2", "0"),
    ],
    "narrow ranges": [
        ("1e300*x", "[0, 1e-290]", 0, "0", "1e10"),
        ("1e12*(x - 1)", "[1, 1.000000000001]", 0, "0", "1"),
        ("x - 1e9", "[1000000000, 1000000000.01]", 0, "0", "0.01"),
    ],
    "ties": [
        ("[-5, 1][argmax([1, x])]", "[0, 1]", 0, "-5", "-5"),
        ("[-5, 1][argmin([x, 0])]", "[0, 1]", 0, "-5", "1"),
        ("[-5, 1, 9][argmax([x, y, 1])]", "[0, 0.5]", "[0, 1]", "1", "9"),
        ("-5 if x == 0.5 else 1", "[0, 1]", 0, "-5", "1"),
        ("sign(x) + floor(y)", "[0, 1]", "[0, 1]", "0", "2"),
        ("round(x)", "[0.5, 1.5]", 0, "0", "2"),
    ],
    "needles": [
        ("1000*exp(-((x + 0.987654321)/1e-9)**2)", "[-1, 1]", 0, "0", "1000"),
        ("-7 if 0.3 < x < 0.30000000001 else 1", "[0, 1]", 0, "-7", "1"),
        ("min(1, 1e8*(abs(x - 0.37) + abs(y - 0.61)) - 5)", "[0, 1]", "[0, 1]", "-5", "1"),
    ],
    "guards": [
        ("sqrt(x) if x >= 0 else -1", "[-1, 4]", 0, "-1", "2"),
        ("log(x) if x >= 1 else 0", "[-1, 4]", 0, "0", "log(4)"),
        ("x > 0.5 and 1/x", "[-1, 1]", 0, "0", "2"),
        ("[1, 1/x][x > 0.25]", "[0, 1]", 0, "1", "4"),
        ("asin(x) if -1 <= x <= 1 else 0", "[-2, 2]", 0, "-pi/2", "pi/2"),
    ],
}


@pytest.mark.parametrize(
    ("reward", "x", "y", "worst", "best"),
    [pytest.param(*row, id=f"{kind}: {row[0]}") for kind, rows in EXTREMES.items() for row in rows],
)
def test_the_extremes_are_bounded_tightly(reward, x, y, worst, best):
    assert_bounds(still(reward, x, y), worst, best)


@pytest.mark.parametrize("horizon", [1, 2, 31, 1000])
def test_exactly_horizon_rewards_are_paid(horizon):
    assert_bounds(still("-1", horizon=horizon), -horizon, -horizon, 1e-6)
    assert_bounds(still("step", horizon=horizon), *[horizon * (horizon - 1) // 2] * 2, 1e-3)
    assert_bounds("discount = 0.5\n" + still("1", horizon=horizon), *[f"2 - 2*0.5**{horizon}"] * 2, 1e-6)


@pytest.mark.parametrize(
    ("terminal", "start", "fewest", "most"),
    [
        ("true", 0, 1, 1),
        ("x >= 3", 0, 4, 4),
        ("next.x > 3", 0, 4, 4),
        ("next.x >= 10", 0, 10, 10),
        ("step == 4", 0, 5, 5),
        ("next.x >= 3", "[0, 2]", 1, 3),
        ("x == 2", "[0, 1]", 2, 10),
    ],
)
def test_the_terminal_step_is_paid_and_is_the_last(terminal, start, fewest, most):
    text = f'horizon = 10\nreward = "-1"\nterminal = "{terminal}"\nstart.x = {start}\nnext.x = "x + 1"'
    assert_bounds(text, -most, -fewest, 1e-6)


@pytest.mark.parametrize(
    ("reward", "word"),
    [
        ("log(x)", "log"),
        ("asin(2*x)", "asin"),
        ("acos(2*x)", "acos"),
        ("x**1.5", "power"),
        ("1/y", "division"),
        ("x % y", "remainder"),
        ("0*sqrt(x)", "sqrt"),
        ("atan2(y, y)", "atan2"),
        ("[1, 2][floor(3*x)]", "index"),
    ],
)
def test_an_undefined_formula_that_a_run_reaches_is_refused(reward, word):
    with pytest.raises(vb.InputError, match=word):
        vb.certify(problem_of(still(reward, "[-1, 1]")))


@pytest.mark.parametrize("reward", ["1/(x - 0.123456789)", "tan(2*x)", "0/(x - 1/3)"])
def test_a_pole_that_sampling_misses_gives_no_bound(reward):
    result = certified(problem_of(still(reward, "[-1, 1]")), time_limit=0.3)
    assert (result.lower, result.upper) == (None, None)


@pytest.mark.parametrize(
    "keys",
    [
        "parameter.level = [2, 1]",
        "disturbance.level = [1e-400, 0]",
        'parameter.level = ["pi", 3]',
        "parameter.level = [0.10000000000000000001, 0.1]",
        "parameter.level = {values = []}",
        'integer = ["level"]\ndisturbance.level = [0.2, 0.8]',
    ],
)
def test_an_empty_range_is_refused(keys):
    with pytest.raises(vb.InputError, match="level"):
        vb.certify(problem_of(still("x") + keys))
