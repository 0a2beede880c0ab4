"""Searches for the rows that a point and its residual fit worst, in plain floats. They prove nothing.

The *excess* of two points is how far their residuals differ, beyond the noise, less what the constant allows.
A point is a row of a `Probe`, laid out like the rows of an envelope.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.lipschitz.envelope import EnvelopeArrays, close_norm, grow_norm
from verified_bounds.arithmetic.lipschitz.kd_tree import CHILD, START, STOP

NEIGHBOURS = 6
STACK = 128
_GENEROUS = 1.0 + 2.0**-46  # so that rounding alone never makes an excess positive


class Rule(NamedTuple):
    constant: float
    slack: Floats  # 2·noise by state


class Probe(NamedTuple):
    low: Floats
    high: Floats
    faces: Floats
    group: Ints
    own: bool  # these are the envelope's own rows, which are not their own partners


@inlined
def _excess(
    arrays: EnvelopeArrays,
    rule: Rule,
    probe: Probe,
    at: int,
    low: Floats,
    high: Floats,
    faces: Floats,
    other: int,
    near: bool,
) -> float:
    """Against a row, at its farthest, or against a node of the tree, at its nearest."""
    norm, states = arrays.norm, len(rule.slack)
    spread, widest = 0.0, -np.inf
    for i in range(states):
        above = -probe.faces[at, 2 * i] - faces[other, 2 * i + 1]
        below = -probe.faces[at, 2 * i + 1] - faces[other, 2 * i]
        gap = (max(above, below) - rule.slack[i] * _GENEROUS) * arrays.weights[i]
        spread, widest = grow_norm(norm, spread, max(gap, 0.0)), max(widest, gap)
    if widest <= 0.0:
        return widest
    between_states = between_actions = 0.0
    for j in range(len(arrays.weights)):
        if near:
            apart = max(low[other, j] - probe.low[at, j], probe.high[at, j] - high[other, j], 0.0)
        else:
            apart = max(high[other, j] - probe.low[at, j], probe.high[at, j] - low[other, j])
        if j < states:
            between_states = grow_norm(norm, between_states, apart * arrays.weights[j])
        else:
            between_actions = grow_norm(norm, between_actions, apart * arrays.weights[j])
    distance = close_norm(norm, between_states) + close_norm(norm, between_actions)
    return close_norm(norm, spread) - rule.constant * _GENEROUS * distance


@kernel
def compare_neighbours(arrays: EnvelopeArrays, rule: Rule, rows: Probe, excess: Floats) -> None:
    """Raise each row's entry to its greatest excess over the rows beside it in the tree."""
    for row in range(len(excess)):
        for other in range(row + 1, min(row + 1 + NEIGHBOURS, len(excess))):
            if rows.group[other] == rows.group[row]:
                found = _excess(arrays, rule, rows, row, rows.low, rows.high, rows.faces, other, False)
                excess[row], excess[other] = max(excess[row], found), max(excess[other], found)


@kernel
def search_partners(
    arrays: EnvelopeArrays,
    rule: Rule,
    probe: Probe,
    queue: Ints,
    floor: Floats,
    partner: Ints,
    work: int,
    stack: Floats,
) -> int:
    """Raise each queued point's `floor` to its greatest excess, and note that row as its partner.

    Stops once about `work` rows and nodes have been examined, and says how many points it finished.
    """
    tree = arrays.tree
    for turn in range(len(queue)):
        at, top = queue[turn], 0
        stack[0], stack[1] = probe.group[at], np.inf
        while top >= 0:
            node, promise = int(stack[top]), stack[top + 1]
            top -= 2
            if not promise > floor[turn]:
                continue
            if tree.links[node, CHILD] == 0:
                work -= tree.links[node, STOP] - tree.links[node, START]
                for row in range(tree.links[node, START], tree.links[node, STOP]):
                    found = _excess(
                        arrays, rule, probe, at, arrays.low, arrays.high, arrays.faces, row, False
                    )
                    if found > floor[turn] and not (probe.own and row == at):
                        floor[turn], partner[turn] = found, row
                continue
            work -= 2
            for child in range(tree.links[node, CHILD], tree.links[node, CHILD] + 2):
                top += 2
                stack[top] = child
                stack[top + 1] = _excess(
                    arrays, rule, probe, at, tree.low, tree.high, tree.least, child, True
                )
            if stack[top - 1] > stack[top + 1]:
                stack[top - 2], stack[top] = stack[top], stack[top - 2]
                stack[top - 1], stack[top + 1] = stack[top + 1], stack[top - 1]
        if work < 0:
            return turn + 1
    return len(queue)
