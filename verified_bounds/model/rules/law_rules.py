"""What must hold of a variable's law, wherever it came from."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from verified_bounds.model.evaluation.exact import Point
from verified_bounds.model.figures import rounded_down, rounded_up
from verified_bounds.model.laws import ENDLESS, FAMILIES, Banded, Ends, Finite, Named
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import Problem, Variable

PROBABILITY_RULE = "each must lie between 0 and 1, and a range is written [low, high]"
_LARGEST = 10**100
_LARGEST_SHAPE, _LARGEST_COUNT = 10**4, 10**5  # past these, distribution functions are slow to enclose
_SHAPES = ("shape", "a", "b", "df")
_ANY_SIGN = ("mu", "shift", "mode")


def law_faults(problem: Problem, variable: Variable, constants: Point) -> Iterator[str]:
    """Each is the end of a message that starts with the variable's key."""
    law = problem.laws[variable.name]
    if isinstance(law, Finite):
        yield from _finite_faults(problem, variable, law, constants)
    elif variable.values:
        yield ": `values` go with `probabilities` alone"
    elif isinstance(law, Named):
        yield from _named_faults(variable, law, constants)
    else:
        yield from _percentile_faults(variable, law, constants)
        yield from _learning_faults(problem, variable, law)


def _outer(constants: Point, ends: Ends) -> tuple[Fraction, Fraction]:
    return constants.enclose(ends[0])[0], constants.enclose(ends[1])[1]


def _named_faults(variable: Variable, law: Named, constants: Point) -> Iterator[str]:
    family = FAMILIES.get(law.family)
    if family is None or not {*family.required} <= law.constants.keys() <= {
        *family.required,
        *family.optional,
    }:
        yield ": unknown law, or the wrong constants for it"
        return
    if variable.whole and not family.is_whole:
        yield f": a {law.family} law is not whole; remove the name from `integer`, and use round(…) where it is read"
    if family.is_whole and not variable.whole:
        yield f": a {law.family} law is whole; add the name to `integer`"
    least, most = _outer(constants, (variable.low, variable.high))
    if family.needs_range and not -_LARGEST < least < most < _LARGEST:
        yield f": a {law.family} law needs `range = [low, high]`, with low below high"
    if not family.is_whole and constants.compare(variable.low, variable.high) == 0:
        yield ": its `range` leaves the law a single value; widen it, or write that value alone"
    for key, ends in law.constants.items():
        if constants.compare(*ends) > 0:
            yield f".{key}: the ends are reversed; write [low, high]"
        low, high = _outer(constants, ends)
        if fault := _constant_fault(law.family, key, low, high):
            yield f".{key}: {fault}"
        if (
            key == "mode"
            and min(map(constants.compare, (ends[0], variable.high), (variable.low, ends[1]))) < 0
        ):
            yield ".mode: must lie in the `range`"


def _constant_fault(family: str, key: str, low: Fraction, high: Fraction) -> str | None:
    if key in _ANY_SIGN or (family, key) == ("normal", "mean"):
        most = 200 if key == "mu" else _LARGEST
        return None if -most <= low and high <= most else f"past the limit of ±{most:g}; use other units"
    if key == "p":
        return None if low >= 0 and high <= 1 else "must lie between 0 and 1"
    if key == "n" and (low.denominator, high.denominator) != (1, 1):
        return "must be a whole number"
    if not low * _LARGEST >= 1:
        return "must be above 0"
    is_count = key == "n" or family == "poisson"
    most = _LARGEST_COUNT if is_count else _LARGEST_SHAPE if key in _SHAPES else _LARGEST
    remedy = "use other units" if most == _LARGEST else "a normal law is as good there"
    return None if high <= most else f"past the limit of {most:g}; {remedy}"


def _finite_faults(problem: Problem, variable: Variable, law: Finite, constants: Point) -> Iterator[str]:
    if not variable.values or len(law.probabilities) != len(variable.values):
        yield ": give one probability for each of its `values`"
    fixed = [_outer(constants, ends) for ends in law.probabilities if not problem.graph.reads(*ends)]
    if not all(0 <= low <= high <= 1 for low, high in fixed):
        yield f".probabilities: {PROBABILITY_RULE}"
    if (least := sum(low for low, _ in fixed)) > 1:
        yield f".probabilities: they sum to at least {rounded_down(least, 15)}, so they cannot sum to 1"
    if len(fixed) == len(law.probabilities) and (most := sum(high for _, high in fixed)) < 1:
        yield (
            f".probabilities: they sum to at most {rounded_up(most, 15)}, so they cannot sum to 1; "
            'a third is written "1/3"'
        )


def _percentile_faults(variable: Variable, law: Banded, constants: Point) -> Iterator[str]:
    percents = [percent for percent, _ in law.percentiles]
    if not all(a < b for a, b in pairwise([Fraction(0), *percents, Fraction(100)])):
        yield ".percentiles: each key is a percent above 0 and below 100, given once; the ends go in `range`"
    if not law.percentiles and law.learn is None:
        yield ".percentiles: give at least one, as in { 50 = [8, 10] }"
    highest: tuple[Fraction, int] | None = None  # the greatest low end so far
    for percent, (low, high) in law.percentiles:
        where = f".percentiles.{numeral(percent)}"
        if constants.compare(low, high) > 0:
            yield f"{where}: the ends are reversed; write [low, high]"
        if constants.compare(high, variable.low) < 0 or constants.compare(low, variable.high) > 0:
            yield f"{where}: lies outside the `range`; widen that"
        if max(map(abs, _outer(constants, (low, high)))) >= ENDLESS:
            yield f"{where}: past the limit of 1.7e308; use other units"
        if highest is not None and constants.compare(high, highest[1]) < 0:
            yield f"{where}: the percentiles are out of order, since it is below percentile {numeral(highest[0])}"
        if highest is None or constants.compare(low, highest[1]) > 0:
            highest = percent, low


def _learning_faults(problem: Problem, variable: Variable, law: Banded) -> Iterator[str]:
    if law.learn not in (None, "steps", "episodes"):
        yield '.learn: write "steps" or "episodes"'
    if law.learn is not None and (problem.log is None or variable.name not in problem.log.values):
        yield f" is learned from the log; add `{variable.name}` to [data] columns"
    if law.by is None:
        return
    if law.learn != "steps" or variable not in problem.disturbances:
        yield '.by: goes only with a disturbance that has learn = "steps"; episodes keep their seasons without it'
    replayed = [name for name, other in problem.laws.items() if getattr(other, "learn", None) == "episodes"]
    replayed += [noise.name for noise in problem.noises if noise.independent == "episodes"]
    if replayed:
        yield f".by: all that is learned is replayed by episodes, as `{replayed[0]}` is; remove `by`"
