"""The probability laws that a start, a parameter or a disturbance may follow. Constants are nodes, as [low, high]."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

Ends: TypeAlias = tuple[int, int]

# As the end of the range of a variable that has a law, this stands for no end at all.
ENDLESS = Fraction(sys.float_info.max)


@dataclass(frozen=True)
class Named:
    """A law of one of `FAMILIES`, given that it falls in the variable's range."""

    family: str
    constants: Mapping[str, Ends]


@dataclass(frozen=True)
class Finite:
    probabilities: tuple[Ends, ...]  # of the variable's `values`


@dataclass(frozen=True)
class Banded:
    """Any law in the variable's range that fits an expert's percentiles, and the log if it is learned."""

    percentiles: tuple[tuple[Fraction, Ends], ...] = ()  # by rising percent
    learn: Literal["steps", "episodes"] | None = None
    by: int | None = None


Law: TypeAlias = Named | Finite | Banded


class Family(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()  # `shift` is 0 unless it is given, and `scale` 1
    is_whole: bool = False
    needs_range: bool = False  # whose ends are then constants of the law


FAMILIES = {
    "normal": Family(("mean", "sd")),
    "uniform": Family((), needs_range=True),
    "triangular": Family(("mode",), needs_range=True),
    "lognormal": Family(("mu", "sigma"), ("shift",)),
    "exponential": Family(("mean",), ("shift",)),
    "gamma": Family(("shape",), ("scale", "shift")),
    "beta": Family(("a", "b"), ("scale", "shift")),
    "weibull": Family(("shape",), ("scale", "shift")),
    "student_t": Family(("df",), ("scale", "shift")),
    "poisson": Family(("mean",), is_whole=True),
    "binomial": Family(("n", "p"), is_whole=True),
}


def learned_names(laws: Mapping[str, Law]) -> set[str]:
    return {name for name, law in laws.items() if isinstance(law, Banded) and law.learn is not None}


def formulas_in(law: Law) -> list[int]:
    match law:
        case Named():
            return [end for ends in law.constants.values() for end in ends]
        case Finite():
            return [end for ends in law.probabilities for end in ends]
    return [*(end for _, ends in law.percentiles for end in ends), *(() if law.by is None else (law.by,))]
