"""The monitor's margin against one that follows the specification's definitions on a whole trace."""

import functools
import math
import os
import random
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest
from cases.random_hints import objective_of
from drivers.certified import certified
from oracles.system_runs import evaluator

import verified_bounds as vb
from verified_bounds.proof.tubes.propagation import plain_tube

EFFORT = int(os.environ.get("TEST_EFFORT", "1"))
TRUE, TIE = Fraction(2**100), Fraction(1, 2**1074)
SIDES = (("lower", 1), ("upper", -1))
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Part(NamedTuple):
    word: str
    operands: tuple  # of a comparison: a signal's name and a number
    start: Fraction = Fraction(0)
    end: Fraction | None = None

    def __str__(self):
        if self.word in OPPOSITE:
            return f"({self.operands[0]} {self.word} {float(self.operands[1])})"
        if self.word in ("and", "or"):
            return f"({self.operands[0]} {self.word} {self.operands[1]})"
        if self.word == "not":
            return f"(not {self.operands[0]})"
        window = [float(end) for end in (self.start, self.end) if end is not None and self.is_temporal]
        return f"{self.word}({', '.join(map(str, [*self.operands, *window]))})"

    @property
    def is_temporal(self):
        return self.word in ("always", "eventually", "until")

    @property
    def lookahead(self):
        if self.word in OPPOSITE:
            return 0
        own = self.start if self.end is None else self.end
        return own + max(part.lookahead for part in self.operands)


def random_part(rng, depth, unit, comparisons, level):
    if depth == 0 or rng.random() < 0.1:
        return Part(rng.choice(comparisons), (rng.choice("xxyu"), level()))
    word = rng.choice(["and", "or", "not", "implies", *["always", "eventually", "until"] * 2])
    count = 1 if word in ("not", "always", "eventually") else 2
    part = Part(word, tuple(random_part(rng, depth - 1, unit, comparisons, level) for _ in range(count)))
    start = unit * rng.choice([0, 0, 1, 2, 3])
    end = None if rng.random() < 0.3 else start + unit * rng.choice([0, 1, 2, 3])
    return part._replace(start=start, end=end) if part.is_temporal else part


def margin(whole, samples, duration, tie=TIE):
    """`samples` are (time, values) in order, where a left limit is just before its instant.

    The last one lasts, and may say how many `ticks` of their times make one unit of a window.
    """
    times = [time for time, _ in samples]
    places = {time: i for i, time in enumerate(times)}

    def compared(word, d):
        d = -abs(d) if word == "==" else abs(d) if word == "!=" else d if ">" in word else -d
        return d - max(tie - abs(d), 0) if word in ("<", ">", "!=") else d

    def shifted(i, by):
        """A left limit that lands inside a step has the values of that time."""
        time = times[i] + by
        return len(times) - 1 if time >= times[-1] else places.get(time, places.get(round(time)))

    @functools.cache
    def signal(part, holds, is_outermost):
        word, operands = part[:2]
        least, greatest = (min, max) if holds else (max, min)
        if word in OPPOSITE:
            word = word if holds else OPPOSITE[word]
            return [compared(word, values[operands[0]] - operands[1]) for _, values in samples]
        if word == "not":
            return signal(operands[0], not holds, is_outermost)
        if not part.is_temporal:
            left = signal(operands[0], holds != (word == "implies"), is_outermost)
            return list(
                map(least if word == "and" else greatest, left, signal(operands[1], holds, is_outermost))
            )
        end = part.end
        if end is None:
            end = duration - (part.lookahead - part.start) if is_outermost else math.inf
        guard, body, found = signal(operands[0], holds, False), signal(operands[-1], holds, False), []
        scale = Fraction(samples[-1][1].get("ticks", 1))
        for i in range(1 if is_outermost else len(times)):
            first, last = (
                shifted(i, own if own == math.inf else int(own * scale)) for own in (part.start, end)
            )
            terms = body[first : last + 1]
            if word == "until":
                # After the end, the guard has had to hold at the end itself.
                is_past = times[i] + part.start * scale > times[-1]
                so_far = least(guard[i : first + is_past], default=TRUE if holds else -TRUE)
                for k in range(first, last + 1):
                    terms[k - first], so_far = least(body[k], so_far), least(so_far, guard[k])
            found.append((least if word == "always" else greatest)(terms))
        return found

    return signal(whole, True, True)[0]


def one_run(system):
    """The return of a system that has one start and no disturbance, exactly."""
    state = {own.name: evaluator(system.graph, {})(own.low) for own in system.states}
    total = 0
    for step in range(system.horizon):
        value = evaluator(system.graph, state | {"step": step})
        total += value(system.reward)
        if value(system.terminal):
            break
        state = dict(zip(state, map(value, system.next), strict=True))
    return total


def tube_bounds(problem):
    return [sign * plain_tube(16, 4).prove(objective_of(problem, side)).bound for side, sign in SIDES]


def stated_or_none(**stated):
    try:
        return vb.Problem(**stated)
    except vb.InputError as error:
        assert "windows without an end" in str(error)
        return None


def discrete_case(seed):
    rng = random.Random(seed)
    part = random_part(rng, rng.choice([1, 2, 2, 3]), 1, list(OPPOSITE), lambda: rng.randint(0, 6))
    horizon = max(int(part.lookahead) + rng.choice([0, 0, 1, 4]), 1)
    last = rng.choice([horizon, rng.randrange(horizon)])
    x, y, a, b = (rng.randint(0, 6) for _ in range(4))
    problem = stated_or_none(
        horizon=horizon, requirement=str(part), start={"x": x, "y": y}, integer=["x", "y"],
        policy={"u": "(x + 2*y) % 7"}, next={"x": f"(3*x + y + {a}) % 7", "y": f"(u*x + step + {b}) % 7"},
        terminal=f"step == {last}",
    )  # fmt: skip
    samples = []
    for step in range(min(horizon, last + 1)):
        samples.append((step, {"x": x, "y": y, "u": (u := (x + 2 * y) % 7)}))
        x, y = (3 * x + y + a) % 7, (u * x + step + b) % 7
    samples.append((len(samples), {"x": x, "y": y, "u": (x + 2 * y) % 7}))
    return problem, margin(part, samples, horizon)


@pytest.mark.parametrize("batch", range(4 * EFFORT))
def test_in_discrete_time_the_margin_is_exact(batch):
    for seed in range(25 * batch, 25 * batch + 25):
        problem, expected = discrete_case(seed)
        if problem is not None:
            assert one_run(objective_of(problem).system) == expected, str(problem)


@pytest.mark.parametrize("seed", range(12 * EFFORT))
def test_bounds_and_verdicts_in_discrete_time(seed):
    problem, expected = discrete_case(-1 - seed)
    if problem is not None:
        lower, upper = tube_bounds(problem)
        assert lower <= expected <= upper
        assert upper - lower < 1e-9
        assert certified(problem).verdict == ("proved" if expected >= 0 else "refuted")


TICKS = 64  # samples in a step


@pytest.mark.parametrize("seed", range(11 * EFFORT))
def test_in_continuous_time_both_bounds_hold_the_margin_of_a_dense_trace(seed):
    """x and y turn about a held centre u. At each step's end y may jump."""
    rng = random.Random(seed)
    period, unit = Fraction(1, 2), Fraction(1, rng.choice([2, 4, 8]))
    part = random_part(
        rng, rng.choice([1, 2, 2, 3]), unit, ["<", "<=", ">", ">="], lambda: rng.randint(-8, 8) / 8
    )
    horizon = max(math.ceil(part.lookahead / period) + rng.choice([0, 0, 1]), 1)
    last, speed, jump = (
        rng.choice([horizon, rng.randrange(horizon)]),
        rng.randint(1, 6),
        rng.choice([0, 0.75]),
    )
    z = complex(rng.randint(-8, 8), rng.randint(-8, 8)) / 8
    problem = stated_or_none(
        horizon=horizon, period=period, requirement=str(part), start={"x": z.real, "y": z.imag},
        policy={"u": "y/4"}, rate={"x": f"-{speed}*y", "y": f"{speed}*(x - u)"},
        next={"y": f"integrated.y - {jump}*integrated.x"}, terminal=f"step == {last}",
    )  # fmt: skip
    if problem is None:
        return
    samples, radius = [], 0
    for step in range(min(horizon, last + 1)):
        u = z.imag / 4
        path, radius = (
            u + (z - u) * np.exp(0.5j * speed * np.arange(TICKS + 1) / TICKS),
            max(radius, abs(z - u)),
        )
        samples += [
            (step * TICKS + i - 0.25 * (i == TICKS), {"x": own.real, "y": own.imag, "u": u})
            for i, own in enumerate(path.tolist())
        ]
        z = complex(path[-1].real, path[-1].imag - jump * path[-1].real)
    samples.append(((step + 1) * TICKS, {"x": z.real, "y": z.imag, "u": z.imag / 4, "ticks": TICKS / period}))
    expected, moved = margin(part, samples, horizon * period, tie=0), radius * speed / 2
    lower, upper = tube_bounds(problem)
    # Sampling misses at most what a signal moves between two samples.
    assert lower - moved / TICKS - 1e-9 <= expected <= upper + moved / TICKS + 1e-9, str(problem)
    assert upper - lower <= moved + 1e-4, str(problem)


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("until(x <= 9, x >= 0, 0, 1)", 1),
        ("eventually(eventually(x >= 0, 0, 0.5), 0, 0.75)", 1.25),
        ("always(eventually(x >= 0, 0, 0.5), 0.25, 1)", 0.75),
        ("always(always(x <= 2, 0, 0.5), 0, 0.75)", 0.75),
    ],
)
def test_on_a_ramp_no_window_reaches_past_its_end(requirement, expected):
    problem = vb.Problem(horizon=3, period=1, start={"x": 0}, rate={"x": 1}, requirement=requirement)
    lower, upper = tube_bounds(problem)
    assert lower <= expected <= upper and upper - lower <= 0.26


@pytest.mark.parametrize("seed", range(12 * EFFORT))
def test_the_extreme_in_a_window_is_held_exactly(seed):
    """Of a parabola, from a range of starts, in windows that begin and end anywhere."""
    rng = random.Random(seed)
    top, start, length = (Fraction(rng.randint(0, 100), 100) for _ in range(3))
    word, width = rng.choice(["always", "eventually"]), rng.choice([0, Fraction(1, 10)])
    problem = vb.Problem(
        horizon=7, period="0.3", start={"x": [0, width], "v": top}, rate={"x": "v", "v": -1},
        requirement=f"{word}(x <= 1, {float(start)}, {float(start + length)})",
    )  # fmt: skip
    times = (start, start + length, min(max(top, start), start + length))
    expected = (min if word == "always" else max)(1 - top * t + t * t / 2 for t in times)
    lower, upper = tube_bounds(problem)
    assert lower <= expected - width and expected <= upper
    assert upper - lower <= 1.1 * width + 1e-4


@pytest.mark.parametrize(
    ("requirement", "holds"),
    [
        ("always(x <= 3)", True),
        ("always(x < 3)", False),
        ("not eventually(x > 3)", True),
        ("not eventually(x >= 3)", False),
        ("eventually(x == 2)", True),
        ("always(x != 2)", False),
        ("until(x < 2, x >= 2)", True),
        ("not until(x < 2, x >= 2)", False),
        ("until(x < 2, x > 2)", False),
        ("always(implies(x > 2, x > 2.5))", True),
        ("always(implies(x >= 2, x > 2))", False),
    ],
)
def test_verdicts_at_ties(requirement, holds):
    problem = vb.Problem(horizon=3, start={"x": 0}, next={"x": "x + 1"}, requirement=requirement)
    assert certified(problem).verdict == ("proved" if holds else "refuted")


def test_a_strict_comparison_that_holds_by_less_than_any_double_is_not_refuted():
    problem = vb.Problem(horizon=12, start={"x": 0.5}, next={"x": "x*x"}, requirement="always(x > 0)")
    assert vb.certify(problem, time_limit=0.3).verdict != "refuted"
