"""Planned policies, as nested look-ups by step and state."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import piecewise
from verified_bounds.model.numerals import exact_number, numeral
from verified_bounds.model.problem import STEP


class Lookup(NamedTuple):
    """The piece numbered by how many edges are at most the variable. An edge stands for its shortest decimal."""

    variable: str
    edges: tuple[float, ...]
    pieces: tuple["Rule", ...]


Rule: TypeAlias = int | Lookup


def banded(variable: str, edges: Iterable[float], pieces: Sequence[Rule]) -> Rule:
    """A look-up without the edges at which nothing changes."""
    changes = [
        (edge, piece)
        for edge, (before, piece) in zip(edges, itertools.pairwise(pieces), strict=True)
        if piece != before
    ]
    if not changes:
        return pieces[0]
    return Lookup(variable, tuple(edge for edge, _ in changes), (pieces[0], *(piece for _, piece in changes)))


def by_step(pieces: Sequence[Rule]) -> Rule:
    return banded(STEP, range(1, len(pieces)), pieces)


def by_cell(names: Sequence[str], edges: Sequence[Sequence[float]], table: Ints) -> Rule:
    """`table` has an axis for each name."""
    if table.min() == table.max():
        return int(table.flat[0])
    if table.ndim == 1:
        return banded(names[0], edges[0], table.tolist())
    return banded(names[0], edges[0], [by_cell(names[1:], edges[1:], part) for part in np.asarray(table)])


def translated(rule: Rule, meaning: Sequence[int] | dict[int, int]) -> Rule:
    if isinstance(rule, int):
        return meaning[rule]
    return banded(rule.variable, rule.edges, [translated(piece, meaning) for piece in rule.pieces])


def leaves(rule: Rule) -> Iterator[int]:
    if isinstance(rule, int):
        yield rule
    else:
        for piece in rule.pieces:
            yield from leaves(piece)


def rule_node(graph: Graph, rule: Rule, leaf: Callable[[int], int]) -> int:
    if isinstance(rule, int):
        return leaf(rule)
    edges = [graph.constant(exact_number(repr(edge))) for edge in rule.edges]
    return piecewise(
        graph, graph.variable(rule.variable), edges, [rule_node(graph, p, leaf) for p in rule.pieces]
    )


def rule_text(rule: Rule, leaf: Callable[[int], str]) -> str:
    if isinstance(rule, int):
        return leaf(rule)
    return lookup_text(rule, f"[{', '.join(rule_text(piece, leaf) for piece in rule.pieces)}]")


def lookup_text(rule: Lookup, pieces: str) -> str:
    edges = ", ".join(numeral(exact_number(repr(edge))) for edge in rule.edges)
    return f"lookup({rule.variable}, [{edges}], {pieces})"
