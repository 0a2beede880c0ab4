"""The stored problem's `laws`: how they are read, and their rules."""

import graphlib
from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise
from typing import Any

from ..control import Unreadable
from ..numbers.ranges import LARGEST
from .exact import Number, apply, ball, ends, exact
from .fields import Reader, anything, list_of, map_of, one_of, optional, rational, record, require, shown
from .graph import is_whole, law_formulas, reads, uses
from .records import Banded, Finite, Law, Named, Problem, Variable

HUGE = Fraction(10**100)
PLACE, SIZE, SHAPE = (-HUGE, HUGE), (1 / HUGE, HUGE), (1 / HUGE, Fraction(10**4))
MOVED = {"scale": SIZE, "shift": PLACE}  # the constants that may be left out
# Each family's constants, with their limits.
FAMILIES: dict[str, dict[str, tuple[Any, Any]]] = {
    "normal": {"mean": PLACE, "sd": SIZE},
    "uniform": {},
    "triangular": {"mode": PLACE},
    "lognormal": {"mu": (-200, 200), "sigma": SIZE, "shift": PLACE},
    "exponential": {"mean": SIZE, "shift": PLACE},
    "gamma": {"shape": SHAPE, **MOVED},
    "beta": {"a": SHAPE, "b": SHAPE, **MOVED},
    "weibull": {"shape": SHAPE, **MOVED},
    "student_t": {"df": SHAPE, **MOVED},
    "poisson": {"mean": (1 / HUGE, 10**5)},
    "binomial": {"n": (1, 10**5), "p": (0, 1)},
}


def law_reader(node: Reader) -> Reader:
    pair = list_of(node, 2, 2)

    def percentile(value: Any, path: str) -> tuple[Any, ...]:
        percent, between = list_of(anything, 2, 2)(value, path)
        return rational(percent, f"{path}[0]"), pair(between, f"{path}[1]")

    learn = optional(one_of("steps", "episodes"))
    kinds = {
        "Named": record(Named, family=one_of(*FAMILIES), constants=map_of(pair)),
        "Finite": record(Finite, probabilities=list_of(pair)),
        "Banded": record(Banded, percentiles=list_of(percentile), learn=learn, by=optional(node)),
    }

    def read(value: Any, path: str) -> Law:
        fits = isinstance(value, dict) and len(value) == 1 and value.keys() <= kinds.keys()
        require(fits, f"{path} must have just one of the keys {', '.join(kinds)}")
        [(kind, fields)] = value.items()
        return kinds[kind](fields, f"{path}.{kind}")

    return read


def constant(problem: Problem, node: int, what: str = "a law") -> Number:
    value = None if reads(problem, node) or uses(problem, "SLACK", node) else exact(problem, node, {})
    if value is None or max(map(abs, ends(value))) > LARGEST:
        raise Unreadable(f"{what} must be made of constants that are defined, and within the doubles")
    return value


def endless(problem: Problem, x: Variable) -> tuple[bool, bool]:
    """Whether the variable's range lacks its low end, and its high end."""
    if x.name not in problem.laws:
        return False, False
    low, high = constant(problem, x.low), constant(problem, x.high)
    return apply("EQ", low, Fraction(-LARGEST)) == 1, apply("EQ", high, Fraction(LARGEST)) == 1


def require_laws(problem: Problem, whole: set[str]) -> None:
    """`whole` has the inputs that are whole."""
    variables = {x.name: x for x in problem.variables}
    require(problem.laws.keys() <= variables.keys(), "a law is given for something that is not a variable")
    random = set(problem.laws)
    require(not reads(problem, *problem.assume) & random, "`assume` cannot read a variable that has a law")
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for name, law in problem.laws.items():
        x, what = variables[name], f"the law of {shown(name)}"
        require(bool(x.values) == isinstance(law, Finite), f"{what}: `values` go with a finite law")
        in_range = all(_rise(problem, x.low, *value, x.high) for value in [(), *zip(x.values)])
        require(in_range, f"{what}: its range must surely rise, and hold its values")
        if isinstance(law, Named):
            _named(problem, x, law, what)
        elif isinstance(law, Finite):
            _finite(problem, x, law, what)
        else:
            _banded(problem, x, law, what, whole)
        order.add(name, *reads(problem, *law_formulas(law)))
    for action, formula in problem.policy.items():
        order.add(action, *reads(problem, formula))
    try:
        order.prepare()
    except graphlib.CycleError as cycle:
        raise Unreadable(f"{shown(cycle.args[1][0])} depends on itself") from None
    learned = {state for noise in problem.noises for state in noise.around}
    stated = _stated_reads(problem, learned) - {state.name for state in problem.states}
    require(
        not stated & random, "a state that a noise learns has a stated range that reads a random variable"
    )


def _rise(problem: Problem, *nodes: int) -> bool:
    """Whether each of these constants is surely at most the next."""
    values = {node: constant(problem, node) for node in nodes}
    return all(a == b or apply("LE", values[a], values[b]) == 1 for a, b in pairwise(nodes))


def _within(problem: Problem, nodes: Iterable[int], least: Fraction | int, most: Fraction | int) -> bool:
    values = [constant(problem, node) for node in nodes]
    return all(apply("LE", Fraction(least), x) == apply("LE", x, Fraction(most)) == 1 for x in values)


def _named(problem: Problem, x: Variable, law: Named, what: str) -> None:
    limits, given = FAMILIES[law.family], law.constants
    require(limits.keys() - MOVED.keys() <= given.keys() <= limits.keys(), f"{what} has the wrong constants")
    require(x.whole == (law.family in ("poisson", "binomial")), f"{what} does not fit its being whole or not")
    low, high = constant(problem, x.low), constant(problem, x.high)
    require(x.whole or apply("LT", low, high) == 1, f"{what} needs a range with a width")
    if law.family in ("uniform", "triangular"):
        require(apply("LT", -HUGE, low) == apply("LT", high, HUGE) == 1, f"{what} needs a range with ends")
    for name, pair in given.items():
        fits = _rise(problem, *((x.low, *pair, x.high) if name == "mode" else pair))
        if name == "n":
            fits &= all(isinstance(n := constant(problem, end), Fraction) and n % 1 == 0 for end in pair)
        require(fits and _within(problem, pair, *limits[name]), f"{what}: `{name}` is out of its limits")


def _finite(problem: Problem, x: Variable, law: Finite, what: str) -> None:
    require(len(law.probabilities) == len(x.values), f"{what} needs a probability for each value")
    known = {"step", *problem.actions, *(y.name for y in problem.states + problem.parameters)}
    allowed = known if x in problem.disturbances else set()
    require(reads(problem, *law_formulas(law)) <= allowed, f"{what} reads what it cannot")
    for node in law_formulas(law):
        if not reads(problem, node):
            constant(problem, node, what)
    fixed = [pair for pair in law.probabilities if not reads(problem, *pair)]
    fits = all(_rise(problem, *pair) and _within(problem, pair, 0, 1) for pair in fixed)
    require(fits, f"{what}: the ends of a probability must rise from 0 to 1")
    least, most = (sum((ball(constant(problem, pair[end])) for pair in fixed), ball(0)) for end in (0, 1))
    require(not (least > 1 or (len(fixed) == len(x.values) and most < 1)), f"{what} cannot sum to 1")


def _banded(problem: Problem, x: Variable, law: Banded, what: str, whole: set[str]) -> None:
    percents = [Fraction(0), *(percent for percent, _ in law.percentiles), Fraction(100)]
    require(all(a < b for a, b in pairwise(percents)), f"{what}: percents must rise between 0 and 100")
    require(law.percentiles or law.learn, f"{what} needs percentiles, or to be learned")
    greatest = x.low  # of the range's low end and the percentiles' so far
    for _, (a, b) in law.percentiles:
        fits = _rise(problem, a, b) and _rise(problem, a, x.high) and _rise(problem, greatest, b)
        small = all(abs(ball(constant(problem, end))) < LARGEST for end in (a, b))
        require(fits and small, f"{what}: no law fits its percentiles")
        greatest = a if _rise(problem, greatest, a) else greatest
    columns = set(problem.log.columns) if problem.log else set()
    require(not law.learn or x.name in columns, f"{what} needs a log with a column of its name")
    if law.by is not None:
        fits = x in problem.disturbances and not problem.learns_by_episodes
        require(fits and law.learn, f"{what}: `by` is for a disturbance, if all is learned by steps")
        known = {"step", *problem.actions, *(state.name for state in problem.states)} & columns
        fits = reads(problem, law.by) <= known and is_whole(problem.nodes, law.by, whole)
        require(fits and not uses(problem, "NETWORK", law.by), f"{what}: `by` must be whole, and logged")


def _stated_reads(problem: Problem, states: set[str]) -> set[str]:
    """What the stated ranges of these states read, also through `next.*` and `integrated.*`."""
    found = {f"next.{state}" for state in states}
    waiting = list(found)
    while waiting:
        state = waiting.pop().removeprefix("next.")
        roots = [end for x in problem.experts if state in x.ranges for end in (x.when, *x.ranges[state])]
        fresh = reads(problem, *problem.equations.get(state, ()), *roots) - found
        found |= fresh
        waiting += [name for name in fresh if name.startswith("next.")]
    if any(name.startswith("integrated.") for name in found):
        found |= reads(problem, *(end for pair in problem.rates.values() for end in pair))
    return found
