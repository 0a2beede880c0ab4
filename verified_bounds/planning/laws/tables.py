"""A policy as arrays, which runs can read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.policies.rules import Rule, by_cell, by_step


class Table(NamedTuple):
    """Of one step. `choices` has an axis for each name, and a band includes its lower edge."""

    names: Sequence[str]
    edges: Sequence[Floats]
    choices: Ints

    def read(self, states: dict[str, Floats]) -> Ints:
        cell = (
            edges.searchsorted(states[name], "right")
            for name, edges in zip(self.names, self.edges, strict=True)
        )
        return self.choices[tuple(cell)]


def fixed(sequence: Ints) -> list[Table]:
    return [Table((), (), np.array(choice)) for choice in sequence]


def rule_of(tables: Sequence[Table]) -> Rule:
    return by_step([by_cell(t.names, [edges.tolist() for edges in t.edges], t.choices) for t in tables])
