"""Validated flows, against closed forms. Containment is exact; how tight the bounds are is asserted apart."""

from dataclasses import replace
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from auditor.kit.logged import problem

from verified_bounds.auditor.certificate.records import Variable
from verified_bounds.auditor.flows import blocks
from verified_bounds.auditor.flows.exponential import respond
from verified_bounds.auditor.flows.field import Watch, flow
from verified_bounds.auditor.flows.integration import Integration
from verified_bounds.auditor.formulas.evaluation import Evaluation, Program
from verified_bounds.auditor.formulas.graph import Graph, fold
from verified_bounds.auditor.learning.rows import Rows
from verified_bounds.auditor.numbers.forms import CENTRE, ERROR, HEAD
from verified_bounds.auditor.numbers.ranges import Range
from verified_bounds.auditor.numbers.symbols import variables


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(60):
        yield


def with_rates(stated, rates, period=1, reward_rate=None, varying=None):
    parse, varying = stated.nodes.parse, varying or {}
    return replace(
        stated,
        period=Fraction(period),
        rates={x: tuple(map(parse, [f, f] if isinstance(f, str) else f)) for x, f in rates.items()},
        reward_rate=reward_rate and parse(reward_rate),
        disturbances=tuple(Variable(w, *map(parse, ends), False, ()) for w, ends in varying.items()),
        varying=tuple(varying),
    )


def step(starts, rates, watches=(), k=0, **more):
    """The forms of the states in `rates`, the integral and the least values; None if there is no bound."""
    stated = with_rates(problem(starts), rates, **more)
    watches = [list(map(stated.nodes.parse, watch)) for watch in watches]
    graph, stored, names = Graph(), [], [*starts, *stated.varying]
    inputs = {x: graph.add("VARIABLE", payload=(i, False)) for i, x in enumerate(names)}
    inputs["step"] = graph.add("STEP")
    for op, operands, payload in stated.nodes:
        below = [stored[x] for x in operands]
        stored.append(inputs[payload] if op == "INPUT" else graph.make(op, *below, payload=payload))
    found = flow(graph, stated, stored, inputs, [Watch(*(stored[x] for x in watch)) for watch in watches])
    roots = [*found.integrated.values(), *[found.integral] * ("reward_rate" in more), *found.least]
    roots = [fold(root, graph.operands, graph.lowered, {}) for root in roots]
    box = Range(*np.array(list(starts.values()), float).T[..., None])
    evaluation = Evaluation(Program(graph, roots), k, variables(box, len(starts)))
    for root in roots:
        evaluation.demand(root)
    return evaluation.stack(roots, np.array([0]))[..., 0] if evaluation.branches.count else None


def holds(form, value, symbols=None):
    """Without symbols, only the range is tried."""
    form = [mp.mpf(float(x)) for x in form]
    near = symbols is None or abs(form[CENTRE] + mp.fdot(form[HEAD:], symbols) - value) <= form[ERROR]
    return near and -form[0] <= value <= form[1]


def width(form):
    return form[0] + form[1]


def holds_from_each_start(form, low, high, solution):
    centre, radius = map(mp.mpf, map(float, Range(low, high).ball()))
    starts = [low + (high - low) * mp.mpf(i) / 4 for i in range(5)]
    return all(holds(form, solution(x), [(x - centre) / radius if radius else 0]) for x in starts)


SOLVED = {
    "-x*x": lambda x: x / (1 + x),
    "-x**3/4": lambda x: x / mp.sqrt(1 + x * x / 2),
    "1/x": lambda x: mp.sqrt(x * x + 2),
    "x**-2/6": lambda x: mp.cbrt(x**3 + 0.5),
    "sqrt(x)": lambda x: (mp.sqrt(x) + 0.5) ** 2,
    "-x**1.5/4": lambda x: (1 / mp.sqrt(x) + 0.125) ** -2,
    "exp(-x)": lambda x: mp.log(mp.exp(x) + 1),
    "-x*log(x)": lambda x: x ** mp.exp(-1),
    "sin(x)": lambda x: 2 * mp.atan(mp.tan(x / 2) * mp.e),
    "-tan(x/4)": lambda x: 4 * mp.asin(mp.sin(x / 4) / mp.exp(0.25)),
    "tanh(x)": lambda x: mp.asinh(mp.sinh(x) * mp.e),
    "-abs(x) + min(x, 0) + (0 if 0 < x else sqrt(-x)) + floor(x/4)": lambda x: x / mp.e,
}


@pytest.mark.parametrize("rate", SOLVED)
def test_smooth_rates(rate):
    (wide,), (point,) = (step({"x": (1.125, high)}, {"x": rate}) for high in (1.1875, 1.125))
    solution = SOLVED[rate]
    assert holds_from_each_start(wide, 1.125, 1.1875, solution) and holds(point, solution(mp.mpf(1.125)))
    assert width(wide) < 1.15 * abs(solution(1.1875) - solution(1.125)) and width(point) < 1e-10


INTEGRANDS = {
    "asin(x) - 2*acos(x) + atan(x)": lambda x: mp.asin(x) - 2 * mp.acos(x) + mp.atan(x),
    "sinh(x) + 2*cosh(x) + cos(x) + erf(x)": lambda x: mp.sinh(x) + 2 * mp.cosh(x) + mp.cos(x) + mp.erf(x),
    "sigmoid(x) + silu(x) + 3**x": lambda x: (1 + x) * mp.sigmoid(x) + 3**x,
    "atan2(x, 1 - 2*x) + (1 + x)**x": lambda x: mp.atan2(x, 1 - 2 * x) + (1 + x) ** x,
}


@pytest.mark.parametrize("integrand", INTEGRANDS)
def test_integrals(integrand):
    _, total = step({"x": (0.25, 0.25)}, {"x": "1"}, period="1/16", reward_rate=integrand)
    assert holds(total, mp.quad(INTEGRANDS[integrand], [0.25, 0.3125])) and width(total) < 1e-10


def test_a_held_value_keeps_its_symbol_and_time_moves():
    (x,) = step({"x": (0, 0), "u": (1, 3)}, {"x": "u + time(step, 0.5)"}, k=3, period="1/2")
    assert holds(x, mp.mpf(0.5) + 0.875, [0, -1]) and holds(x, mp.mpf(1.5) + 0.875, [0, 1])
    assert x[ERROR] < 1e-12


def test_outside_a_flow_time_compares_exactly():
    graph = Graph()
    time = graph.make("TIME", graph.add("STEP"), graph.number(Fraction(1, 10)))
    limit = graph.number(Fraction(3, 10))
    for sides, truths in (((time, limit), [1, 0, 0]), ((limit, time), [0, 0, 1])):
        root = fold(graph.make("LT", *sides), graph.operands, graph.lowered, {})
        for k, truth in zip((2, 3, 4), truths, strict=True):
            evaluation = Evaluation(Program(graph, [root]), k, np.zeros((0, HEAD, 1)))
            evaluation.demand(root)
            assert evaluation.read(root).low == evaluation.read(root).high == truth


ROUGH = {
    "-max(x, 0.5)": (lambda x: -(1 - mp.log(2 * x)) / 2 + 0.5, 0.08),
    "-1 if 0.5 < x else -0.25": (lambda x: 0.5 - (1.5 - x) / 4, 0.2),
    "-1 if 0 < x else 0.5": (lambda x: 0, 0.1),  # it slides
    "-2*sqrt(x) if 0 < x else 0": (lambda x: 0, 0.3),
}


@pytest.mark.parametrize("rate", ROUGH)
def test_kinks_jumps_and_guards(rate):
    (x,) = step({"x": (0.75, 0.8125)}, {"x": rate})
    assert holds_from_each_start(x, 0.75, 0.8125, ROUGH[rate][0])
    assert width(x) < ROUGH[rate][1]


def test_a_flow_may_start_at_a_jump():
    (x,) = step({"x": (0, 0)}, {"x": "-1 if x < 0 else 0 < x"}, period="1/2")
    assert holds(x, -0.5) and holds(x, 0.5) and width(x) < 1.01


@pytest.mark.parametrize(
    ("rate", "values"),
    [
        ("-1 if x < 0 else 0 < x", [-1, 0, 1]),
        ("sqrt(x) if 0 < x else 3", [3, 3, 2]),
        ("sqrt(-x) if x <= 0 else sqrt(x) + x", [2, 0, 6]),
        ("sqrt(-x) + x if x < 0 else sqrt(x)", [-2, 0, 2]),
    ],
)
def test_a_sign_or_a_guarded_root_keeps_its_values_and_needs_no_fork(rate, values, monkeypatch):
    made = []
    monkeypatch.setattr(Integration, "_advance", lambda self, *_: made.append(self.rates) or 0.0)
    step({"x": (0, 0)}, {"x": rate})
    monkeypatch.setattr(made[0], "hull", None)
    x = blocks.flat(Range(np.array([[-4.0, 0, 4, -4]]), np.array([[-4.0, 0, 4, 4]])), 0)
    *points, whole = made[0].forms(x, x[:, :0])[:, 0].T
    assert all(holds(y, value) and width(y) < 1e-9 for y, value in zip(points, values, strict=True))
    assert all(holds(whole, value) for value in values)


def test_time_stays_within_its_step():
    (x,) = step({"x": (0, 0)}, {"x": "sqrt(time(step, 1))"})
    assert holds(x, mp.mpf(2) / 3) and width(x) < 1e-2


def test_a_decay_damps_what_varies_freely():
    (x,) = step({"x": (0, 0)}, {"x": "w - x"}, varying={"w": (-1, 1)})
    assert holds(x, 1 - 1 / mp.e) and width(x) < 2 * (1 - 1 / mp.e) + 1e-9


def test_a_stiff_rate():
    x, y = step({"x": (0, 0), "y": (1, 2)}, {"x": "1000000*(y - x)", "y": "-y"})
    for start, symbol in ((1, -1), (2, 1)):
        assert holds(y, start / mp.e, [0, symbol])
        assert holds(x, start * (1 / mp.e - mp.exp(-(10**6))) * 10**6 / (10**6 - 1), [0, symbol])
    assert max(x[ERROR], y[ERROR]) < 1e-5


def test_what_varies_freely_may_switch_within_the_step():
    starts = {"x": (0, 0), "v": (0, 0)}
    for rates, more in (({"v": "w - x"}, {"varying": {"w": (-1, 1)}}), ({"v": ("-1 - x", "1 - x")}, {})):
        x, _ = step(starts, {"x": "v"} | rates, period=6, **more)
        most = 3 + mp.cos(6)  # the integral of |sin|; a constant w reaches only 1 - cos 6
        assert holds(x, most) and holds(x, -most)
        assert width(x) < 2.4 * most


@pytest.mark.parametrize("rate", ["x*x", "-1/x", "sqrt(x - 2)", "log(0.5 - time(step, 1))"])
def test_no_bound_past_a_blow_up_or_outside_a_domain(rate, monkeypatch):
    monkeypatch.setattr("verified_bounds.auditor.flows.integration.MOST_ATTEMPTS", 16)
    assert step({"x": (1.25, 1.25)}, {"x": rate}) is None


@pytest.mark.parametrize("extra", ["0", "w"], ids=["by Taylor's rule", "by the linear rule"])
def test_least_values(extra):
    windows = [("x", 0, 1), ("x", -1, "1/3"), ("x", "0.9", 2), ("x", "1/3", "1/3"), ("-abs(v)", 0, 1)]
    starts, rates = {"x": (1, 1), "v": (0, 0)}, {"x": "v", "v": f"{extra} - x"}
    found = step(starts, rates, windows, period=4, varying={"w": (0, 0)})[2:]
    third = mp.cos(mp.mpf(4) / 3)
    for form, least in zip(found, [-1, third, mp.cos(mp.mpf(36) / 10), third, -1], strict=True):
        assert holds(form, least)
        assert width(form) < (1e-5 if extra == "0" else 0.02)


def test_a_watch_must_be_defined_in_its_window_alone():
    assert step({"x": (1, 1)}, {"x": "-2"}, [("sqrt(x)", 0, 1)]) is None
    assert holds(step({"x": (1, 1)}, {"x": "-2"}, [("sqrt(x)", 0, "3/8")])[1], 0.5)


def test_doubling_holds_the_exponential():
    a, w = np.array([[-40.0, 7.0], [-3.0, 0.3]]), np.array([[1.0], [0.7]])
    _, moved, bend, _, drift = respond(a[None], w[None], w[None])
    matrix = mp.matrix(a.tolist())
    path = [matrix**-1 * (mp.expm(matrix * s / 8) - mp.eye(2)) * mp.matrix(w.tolist()) for s in range(9)]
    for i in range(2):
        assert abs(path[8][i] - moved.middle[0, i, 0]) <= moved.radius[0, i, 0] < 1e-10
        assert all(-bend[0, 0, i] <= x[i] - path[8][i] * s / 8 <= bend[1, 0, i] for s, x in enumerate(path))
        assert all(abs(x[i]) <= drift[0, i] for x in path)


@pytest.mark.parametrize("k", [1, 30, 10**4])
def test_a_push_on_a_fast_exchange_counts_only_while_it_lasts(k):
    """exp(Ar) keeps (1, 1), and shrinks (1, -1) by exp(-2kr)."""
    a, pushes = k * np.array([[-1.0, 1], [1, -1]]), np.array([[k, 0.25], [-k, 0.25]])
    found, lasting = respond(a[None], np.zeros((1, 2, 1)), pushes[None]), -mp.expm1(-2 * k) / (2 * k)
    gains = [(1 + sign * lasting) / 2 for sign in (1, -1, -1, 1)]
    pairs = list(zip([*found.gain.flat, *found.drift.flat], gains + [k * lasting + 0.25] * 2, strict=True))
    assert all(exact <= float(bound) for bound, exact in pairs)
    assert all(bound < 1.3 * exact for bound, exact in pairs)


def test_the_error_of_a_shared_reaction_cancels_in_the_total():
    joining = "10000*(a**2 - b)"
    a, b = step({"a": (1, 1.015625), "b": (0, 0)}, {"a": f"-({joining})", "b": joining})
    for total, symbol in ((1, -1), (1.0078125, 0), (1.015625, 1)):
        rest = (mp.sqrt(1 + 4 * total) - 1) / 2  # it is reached to thousands of digits
        assert holds(a, rest, [symbol, 0]) and holds(b, total - rest, [symbol, 0])
    assert max(a[ERROR], b[ERROR]) < 5e-4


def test_a_fast_start_is_followed_closely():
    a, _ = step({"a": (1, 1), "b": (0, 0)}, {"a": "100000*(b - a**2)", "b": "100000*(a**2 - b)"})
    assert holds(a, (mp.sqrt(5) - 1) / 2)
    assert width(a) < 1e-6


def test_products_of_exact_numbers_are_rounded_outward():
    numbers = np.random.default_rng(0).normal(size=(2, 5, 50))
    total = blocks.products(*([blocks.flat(Range.of(x), 0) for x in side] for side in numbers), [1 / 3] * 5)
    assert all(holds(total[:, i], mp.fdot(*numbers[..., i].tolist()) / 3, []) for i in range(50))


def test_the_flow_at_logged_rows():
    log = {"x": [4, 2, -1], "u": [1, 0.1, 1], "next.x": [0, 0, 0]}
    stated = with_rates(problem({"x": (0, 1)}, policy={"u": "0"}, log=log), {"x": "u*sqrt(x)"})
    rows = Rows(stated, stated.log)
    found = rows.enclose(rows.node("INPUT", payload="integrated.x"))
    for i, value in enumerate([6.25, (mp.sqrt(2) + mp.mpf(1) / 20) ** 2]):
        assert found.low[i] <= value <= found.high[i] < found.low[i] + 1e-10
    assert (found.low[2], found.high[2]) == (-np.inf, np.inf)
