"""Facts about the start region: that it is not empty, and which parts of it are proved."""

import itertools

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.lowering import index_of
from verified_bounds.model.tape import enclose_constants
from verified_bounds.proof.landscape import Landscape
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import LEAF
from verified_bounds.search.pursuit import Pursuit


def require_a_start(pursuit: Pursuit) -> None:
    """A bound over no runs at all would be true and misleading."""
    if pursuit.objective.problem.assume and pursuit.landscape.values[0] == np.inf:
        raise InputError("no start meets every condition in `assume`: loosen them, or widen [start]")


def remarks_on_starts(pursuit: Pursuit) -> list[str]:
    if not pursuit.objective.problem.assume:
        return []
    if pursuit.finder.best is None and pursuit.finder.broken is None:
        return [
            "No start that meets `assume` was found. The bounds hold for all there are, but there may be none."
        ]
    if 0 < (pursuit.claim.share or 0) < 1:
        return [
            "The share is of the whole start box: it counts the starts that `assume` rules out as proved."
        ]
    return []


def proved_boxes(objective: Objective, landscape: Landscape, goal: float) -> list[dict[str, list[float]]]:
    """The largest subtrees in which every leaf reaches the goal, as ranges by name."""
    tree, proved = landscape.partition.tree, landscape.values >= goal
    failing_parents = np.flatnonzero(~proved & (tree.axis != LEAF))
    nodes = np.concatenate([[0], failing_parents + 1, tree.right[failing_parents]])
    low, high = landscape.partition.regions(landscape.start)
    nodes = np.sort(
        nodes[proved[nodes] & (landscape.values[nodes] < np.inf) & (low[nodes] <= high[nodes]).all(axis=1)]
    )
    names = [state.name for state in objective.system.states]
    problem = objective.problem
    finite = {
        v.name: enclose_constants(problem.graph, v.values)
        for v in problem.states + problem.parameters
        if v.values
    }
    boxes = []
    for ranges in np.stack([low[nodes], high[nodes]], axis=2).tolist():
        sides = dict(zip(names, ranges, strict=True))
        # A finite set goes by an index, and gives one box for each of its values.
        indices = [range(int(sides[index_of(name)][0]), int(sides[index_of(name)][1]) + 1) for name in finite]
        for chosen in itertools.product(*indices):
            values = {name: finite[name][i].tolist() for name, i in zip(finite, chosen, strict=True)}
            boxes.append({name: ends for name, ends in sides.items() if name.isidentifier()} | values)
    return boxes
