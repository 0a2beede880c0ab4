"""The proof `terms`: split the reward into parts, bound each part's return by cells, and add the bounds."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from fractions import Fraction
from itertools import zip_longest

import numpy as np

from ..certificate.records import Node, Problem
from ..control import tick
from ..numbers.ranges import doubles_around
from .cells import prove_by_cells
from .start_bounds import StartBounds, Task
from .trees import ONE_LEAF

MOST_BITS = 4096


def _factors(nodes: list[Node], node: int) -> list[tuple[int, Fraction | int]]:
    """The operands of which a node is a weighted sum, with their weights. A term has none."""
    match nodes[node][:2]:
        case "NEG", (a,):
            return [(a, -1)]
        case "ADD" | "SUB" as op, (a, b):
            return [(a, 1), (b, 1 if op == "ADD" else -1)]
        case "MUL", (a, b) if nodes[a].op == "CONST":
            return [(b, nodes[a].payload)]
        case "MUL", (a, b) if nodes[b].op == "CONST":
            return [(a, nodes[b].payload)]
        case "DIV", (a, b) if nodes[b].op == "CONST" and nodes[b].payload != 0:
            return [(a, 1 / nodes[b].payload)]
    return []


def terms_of(problem: Problem) -> dict[int, Fraction] | None:
    """The weight of each of the reward's terms, unless one is too long."""
    weights = {problem.reward: Fraction(1)}
    for node in range(problem.reward, -1, -1):
        tick()
        if (weight := weights.get(node)) is None:
            continue
        if max(abs(weight.numerator), weight.denominator).bit_length() > MOST_BITS:
            return None
        for operand, factor in _factors(problem.nodes, node):
            weights.pop(node, None)
            weights[operand] = weights.get(operand, 0) + weight * factor
    return weights


def prove_by_terms(task: Task) -> Iterator[StartBounds]:
    system, graph, problem = task.system, task.system.graph, task.system.problem
    bounds = StartBounds.unproved(system, ONE_LEAF)
    plain = problem.combine == "sum" and problem.final_reward is None and problem.reward_rate is None
    weights = terms_of(problem) if plain else None
    if weights is None:
        yield bounds
        return
    names, proofs = zip(*task.proof.parts, strict=True)
    owners = {term: i for i in reversed(range(len(names))) for term in names[i] if type(term) is int}
    sweeps = []
    for i in range(len(proofs)):
        own, part = [term for term in sorted(weights) if owners.get(term, 0) == i], copy(system)
        paid = [graph.make("MUL", graph.number(weights[term]), system.stored[term]) for term in own]
        part.reward = system.finish(graph.total(paid))
        sweeps.append(
            prove_by_cells(replace(task, system=part, claim=replace(task.claim, proofs=proofs), number=i))
        )
    best = np.full(len(proofs), -np.inf)
    for attempt in zip_longest(*sweeps):
        best = np.maximum(best, [x.values.min(initial=np.inf) if x else -np.inf for x in attempt])
        total = doubles_around(sum(map(Fraction, best.tolist())))[0] if np.isfinite(best).all() else -np.inf
        yield bounds.with_values(np.full(len(bounds.values), total))
