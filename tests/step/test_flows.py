"""A flow holds every solution: against closed forms, mpmath's integrator and its matrix exponential.

TEST_EFFORT multiplies the number of random cases.
"""

import os
import random
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from cases.random_hints import objective_of

import verified_bounds as vb
from verified_bounds.arithmetic.networks.packing import AS_RUN, REAL
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.step.interface import DOUBTFUL

EFFORT = int(os.environ.get("TEST_EFFORT", "1"))
DIGITS = 25
FUNCTIONS = {
    **{name: getattr(mp, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh")},
    **{name: getattr(mp, name) for name in ("tanh", "exp", "log", "sqrt", "erf", "sigmoid", "atan2")},
    "silu": lambda x: x * mp.sigmoid(x),
}
# Each is smooth while its argument is in (0, 1).
SMOOTH = {
    **{Op[name.upper()]: [f"{name}(@)"] for name in FUNCTIONS if name != "atan2"},
    Op.POWI: ["(@)**2", "(@)**3", "(@)**7", "(@ + 1)**-1", "(@ + 1)**-3"],
    Op.POW: ["(@)**1.5", "(@)**-0.25", "(@)**p"],
}
OTHERS = ["2**(@)", "(@)**y", "y/(@)", "atan2(@, y)", "abs(@ - 2)", "min(@, 3)", "max(@, -y)", "(@ + 5) % 4"]


@pytest.fixture(autouse=True)
def precise():
    with mp.workdps(DIGITS):
        yield


def enclosed(result, mode=AS_RUN, **stated):
    """One tube's ends for a formula at the end of the run."""
    objective = objective_of(vb.Problem(**{"horizon": 1, "reward": 0, "final_reward": result} | stated))
    start = objective.start
    found = plain_tube(16, 4).follow_here(objective, start.low[None], start.high[None], mode=mode)
    if found.kinds[0] & DOUBTFUL:
        return -np.inf, np.inf
    return float(found.lowest[0]), float(found.highest[0])


def assert_holds(ends, values, spare=None):
    """`spare` is how much wider than the values the ends may be."""
    assert ends[0] <= min(values) and max(values) <= ends[1]
    if spare is not None:
        assert ends[1] - ends[0] <= max(values) - min(values) + spare


def dyadic(rng, low, high):
    return rng.randint(int(64 * low), int(64 * high)) / 64


def solved(rates, start, duration, **held):
    codes = [compile(rate, "rate", "eval") for rate in rates.values()]
    names = FUNCTIONS | {name: mp.mpf(value) for name, value in held.items()}

    def field(time, values):
        return [eval(code, names | dict(zip(rates, values, strict=True), time=time)) for code in codes]

    return mp.odefun(field, 0, list(map(mp.mpf, start)), tol=1e-19, degree=14)(duration)


def test_every_rule_for_a_derivative_has_a_case():
    assert set(SMOOTH) == {op for op, record in PRIMITIVES.items() if record.derivative is not None}


@pytest.mark.parametrize("shape", [*(shape for shapes in SMOOTH.values() for shape in shapes), *OTHERS])
@pytest.mark.parametrize("seed", range(EFFORT))
def test_smooth_rates_against_mpmath(shape, seed):
    rng = random.Random(f"{shape} {seed}")
    inner = rng.choice(["x", "(x + y)/2", "1 - x*y", "x + time/8"])
    rates = {
        "x": f"{rng.choice('+-')}({shape.replace('@', inner)})/4 - x*y/4",
        "y": rng.choice(["x - y", "p*(0.5 - y) - x/4", "x*x - time"]),
    }
    x, y, p, width = dyadic(rng, 0.4, 0.55), dyadic(rng, 0.4, 0.55), dyadic(rng, 0.5, 1.5), 2**-7
    horizon = rng.choice([1, 2])
    stated = {"horizon": horizon, "period": 0.25 / horizon, "rate": rates}
    first = solved(rates, (x, y), 0.25, p=p)
    for mode in (AS_RUN, REAL):
        ends = enclosed("x - y/2", mode, start={"x": x, "y": y}, parameter={"p": p}, **stated)
        assert_holds(ends, [first[0] - first[1] / 2], 1e-4 if shape in OTHERS else 1e-9)
    last = solved(rates, (x + width, y - width), 0.25, p=p + width)
    box = {"start": {"x": [x, x + width], "y": [y - width, y]}, "parameter": {"p": [p, p + width]}}
    assert_holds(enclosed("x - y/2", **box, **stated), [u - v / 2 for u, v in (first, last)], width)


def _sliding(x, t):
    return mp.sign(x) * max(abs(x) - t, 0)


def _through_a_kink(x, t):
    """x′ = 1 + |x|"""
    reached = mp.log(1 - x) if x < 0 else 0
    return 1 - (1 - x) * mp.exp(-t) if t < reached else (1 + max(x, 0)) * mp.exp(t - reached) - 1


def _stairs(x, t):
    """x′ = floor(x) + 3"""
    while (wait := (mp.floor(x) + 1 - x) / (mp.floor(x) + 3)) < t:
        x, t = mp.floor(x) + 1, t - wait
    return x + t * (mp.floor(x) + 3)


# A rate, the range of its starts, and its solution. Each solution rises with its start.
CLOSED_FORMS = [
    ("-x*x", (0.1, 4), lambda x, t: x / (1 + x * t)),
    ("x*x", (-2, 0.6), lambda x, t: x / (1 - x * t)),
    ("3*x*(1 - x)", (0.1, 2), lambda x, t: x / (x + (1 - x) * mp.exp(-3 * t))),
    ("-50*x**3", (-2, 2), lambda x, t: x / mp.sqrt(1 + 100 * x * x * t)),
    ("exp(-x)", (-2, 2), lambda x, t: mp.log(mp.exp(x) + t)),
    ("x*cos(9*time)", (-2, 2), lambda x, t: x * mp.exp(mp.sin(9 * t) / 9)),
    ("-1000*(x - time)", (-2, 2), lambda x, t: t + (mp.exp(-1000 * t) * (1000 * x + 1) - 1) / 1000),
    ("1 + abs(x)", (-1, 0.5), _through_a_kink),
    ("max(1 + x, 1 - x)", (-1, 0.5), _through_a_kink),
    ("1 + x if x > 0 else 1 - x", (-1, 0.5), _through_a_kink),
    ("-1 if x > 0 else 1", (-1, 1), _sliding),
    ("1 - 2*(x >= 0)", (-1, 1), _sliding),
    ("floor(x) + 3", (-1.5, 1), _stairs),
    ("1 if time < 0.375 else -2", (-1, 1), lambda x, t: x + min(t, 0.375) - 2 * max(t - 0.375, 0)),
    ("-sqrt(x) if x > 0 else 0", (0.05, 1), lambda x, t: max(mp.sqrt(x) - t / 2, 0) ** 2),
]


@pytest.mark.parametrize(("rate", "starts", "solution"), CLOSED_FORMS, ids=[own[0] for own in CLOSED_FORMS])
@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_closed_forms_with_kinks_jumps_and_guards(rate, starts, solution, seed):
    rng = random.Random(f"{rate} {seed}")
    x, horizon, period = dyadic(rng, *starts), rng.choice([1, 2]), dyadic(rng, 0.1, 0.5)
    width = rng.choice([2**-20, 2**-6, 2**-4]) * (seed % 2)
    values = [solution(mp.mpf(own), mp.mpf(horizon * period)) for own in (x, x + width)]
    for mode in (AS_RUN, REAL):
        ends = enclosed(
            "x", mode, horizon=horizon, period=period, start={"x": [x, x + width]}, rate={"x": rate}
        )
        is_at_edge = "sqrt" in rate and min(values) == 0  # where the guard may be lost
        assert_holds(ends, values, None if is_at_edge else 0.05 + 8 * width)


@pytest.mark.parametrize("seed", range(16 * EFFORT))
def test_stiff_linear_systems_against_the_matrix_exponential(seed):
    rng, names = random.Random(seed), "xyz"[: 1 + seed % 3]
    n, width = len(names), rng.choice([0, 2**-4])
    with mp.workdps(60):
        matrix = mp.zeros(n + 1)
        for i in range(n):
            speed = rng.choice([1, 64, 2**12, 2**24])
            for j in range(n + 1):
                matrix[i, j] = speed * (dyadic(rng, -3, -2) if i == j else dyadic(rng, -1, 1))
        rates = {
            name: " + ".join(f"{float(matrix[i, j])}*{other}" for j, other in enumerate([*names, 1]))
            for i, name in enumerate(names)
        }
        start, row = [dyadic(rng, -1, 1) for _ in names], mp.expm(matrix / 2)[0, :]
        middle = mp.fdot(row, [*start, 1])
        radius = width * sum(abs(row[j]) for j in range(n))
        box = {name: [x - width, x + width] for name, x in zip(names, start, strict=True)}
        for mode in (AS_RUN, REAL):
            ends = enclosed("x", mode, period=0.5, start=box, rate=rates)
            assert_holds(ends, [middle - radius, middle + radius], 1e-4 + width / 10)


@pytest.mark.parametrize("how", ["disturbance", "rate"])
@pytest.mark.parametrize("seed", range(5 * EFFORT))
def test_signals_that_switch_within_a_step(how, seed):
    """The worst push on an oscillator changes sign at every half turn, so no held value reaches the ends."""
    rng = random.Random(seed)
    speed, damping, horizon = dyadic(rng, 2, 12), dyadic(rng, 0, 2), rng.choice([1, 2])
    pull = f"-{speed}*x - {damping}*y"
    stated = {
        "horizon": horizon,
        "period": 1 / horizon,
        "start": {"x": 0, "y": 0},
        "rate": {"x": f"{speed}*y - {damping}*x", "y": [f"{pull} - 1", f"{pull} + 1"]},
    }
    if how == "disturbance":
        stated["rate"]["y"] = f"{pull} + w"
        stated["disturbance"] = {"w": {"range": [-1, 1], "held": False}}
    pole = mp.mpc(-damping, speed)
    switches = [*mp.arange(0, 1, mp.pi / speed), 1]
    pushes = [mp.im(mp.exp(pole * t) / pole) for t in switches]
    furthest = sum(map(abs, np.diff(pushes)))
    assert_holds(enclosed("x", **stated), [-furthest, furthest], 2 * furthest)


@pytest.mark.parametrize("seed", range(6 * EFFORT))
def test_a_varying_gain_against_random_signals(seed):
    rng = random.Random(seed)
    x, turn = dyadic(rng, 0.5, 2), dyadic(rng, 0.2, 0.8)
    ends = enclosed(
        "x",
        period=1,
        start={"x": x},
        disturbance={"w": {"range": [-0.5, 1], "held": False}},
        rate={"x": f"w*x*(time - {turn})"},
    )
    signals = [([0, turn, 1], gains) for gains in ([-0.5, 1], [1, -0.5])]
    signals += [([0, *sorted(rng.random() for _ in range(3)), 1], rng.choices([-0.5, 0.2, 1], k=4))]
    values = [
        x * mp.exp(mp.fdot(gains, np.diff([(mp.mpf(t) - turn) ** 2 / 2 for t in times])))
        for times, gains in signals
    ]
    assert_holds(ends, values, x / 2)


def test_a_held_disturbance_cancels_where_a_varying_one_does_not():
    stated = {"period": 1, "start": {"x": 0}, "rate": {"x": "w*(time - 0.5)"}}
    assert_holds(enclosed("x", disturbance={"w": [-1, 1]}, **stated), [0], 1e-9)
    assert_holds(enclosed("x", disturbance={"w": {"range": [-1, 1], "held": False}}, **stated), [-0.25, 0.25])


@pytest.mark.parametrize("seed", range(6 * EFFORT))
def test_a_reward_rate_under_a_held_action_with_jumps(seed):
    rng = random.Random(seed)
    first, gain, period = dyadic(rng, -2, 2), dyadic(rng, 0, 2), dyadic(rng, 0.1, 1)
    x, total = Fraction(first), 0
    h = Fraction(period)
    for step in range(3):
        u = -Fraction(gain) * x + step * h
        earned = x * x * h + x * u * h**2 + u * u * h**3 / 3 + (step + Fraction(1, 2)) * h**2
        total, x = total + (earned + u) / 2**step, (x + u * h) / 2 + x
    ends = enclosed(
        "x", horizon=3, period=period, discount=0.5, start={"x": first}, parameter={"gain": gain},
        policy={"u": "time - gain*x"}, rate={"x": "u"}, next={"x": "integrated.x/2 + x"}, reward="u",
        reward_rate="x*x + time",
    )  # fmt: skip
    assert_holds(ends, [total + x / 8], 1e-9)


@pytest.mark.parametrize(
    ("rate", "start"),
    [("x*x", 1), ("-1/x", 0.5), ("log(x) - 1", 0.5), ("tan(x)", 1), ("-1 + 0*sqrt(x)", 0.5)],
)
def test_a_path_that_blows_up_or_leaves_its_domain_has_no_bound(rate, start):
    assert enclosed("x", period=1.5, start={"x": start}, rate={"x": rate}) == (-np.inf, np.inf)


@pytest.mark.parametrize("rate", ["sqrt(abs(x))", "(x*x)**0.25", "sqrt(max(x, 0))"])
def test_every_one_of_several_solutions_is_held(rate):
    for mode in (AS_RUN, REAL):
        assert_holds(enclosed("x", mode, period=1, start={"x": 0}, rate={"x": rate}), [0, 0.25])
