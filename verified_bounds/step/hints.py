"""The choices that enclosing a step leaves open. Any are sound: docs/certificate-step.md gives the rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.problem_data import node_numbers

MOST_NAMED = 4096
MOST_FLATTEN = 1000
MOST_DEPTH = 16
MOST_BRANCHES = 48
MOST_TRACED = 16  # the work grows as its square

# What a certificate calls a value: a stored node's number, or a tuple such as ("next", "x"). None names nothing.
Name: TypeAlias = int | tuple[Any, ...] | None
# For a comparison, its steepest slope: it then never forks. For a kink, a tilt away from the chord.
Slopes: TypeAlias = tuple[tuple[Name, float], ...]


@dataclass(frozen=True)
class StepHints:
    named: tuple[Name, ...] = ()  # the values whose errors get a symbol each, and so cancel where they meet
    # A form whose error spans this many times its range is flattened. It is not round, so that ties are rare.
    flatten: float = 1.013
    # Past these, an undecided comparison is taken as [0, 1] and an `if` as the hull of its sides.
    depth: int = MOST_DEPTH
    branches: int = MOST_BRANCHES
    traced: int = 0  # in so many of a network's layers, a neuron that may cross a kink gets a backward pass


def renumbered(name: Any, number: Callable[[int], int | None]) -> Name:
    """A name as JSON holds it, with other numbers for the stored nodes."""
    match name:
        case bool():
            return None
        case int():
            return number(name)
        case ["final", int() as node]:
            return "final", renumbered(node, number)
        case ["inverse", ["inverse", *_]]:
            return None
        case ["inverse", divisor]:
            return "inverse", renumbered(divisor, number)
        case ["difference", int() | ["final", _] as first, int() | ["final", _] as second]:
            return "difference", renumbered(first, number), renumbered(second, number)
        case [*words] if all(isinstance(word, str) for word in words):
            return tuple(words)
    return None


@dataclass(frozen=True, eq=False)
class Origins:
    """Where a system's nodes came from. The keys of the first two are nodes of the problem's graph."""

    problem: Problem
    copies: Mapping[int, int]
    final_copies: Mapping[int, int]  # as `final_reward` reads them
    labelled: Mapping[Name, int]

    def by_name(self) -> dict[Name, int]:
        numbers = node_numbers(self.problem)
        return {
            **{numbers[node]: copy for node, copy in self.copies.items() if node in numbers},
            **{("final", numbers[node]): copy for node, copy in self.final_copies.items()},
            **self.labelled,
        }
