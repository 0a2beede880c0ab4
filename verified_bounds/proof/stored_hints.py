"""The stored form of what several kinds of hint share: partitions, and names of nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from verified_bounds.model.fields import Arrays, Fields
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.problem_data import node_numbers
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.step.hints import MOST_NAMED, Name, Slopes, renumbered


def partition_arrays(partitions: Sequence[Partition]) -> Arrays:
    axis = np.concatenate([partition.tree.axis for partition in partitions])
    cuts = np.concatenate([partition.tree.cut for partition in partitions])
    return {"axes": axis.astype(np.int16), "cuts": cuts[axis != LEAF]}


def read_partitions(fields: Fields, objective: Objective, most: int) -> list[Partition]:
    """Between one and `most` trees over the states, one after another in preorder."""
    axis = fields.array("axes", np.int16, None).astype(np.int64)
    if len(axis) == 0 or axis.min() < LEAF or axis.max() >= len(objective.start.low):
        fields.refuse("axes", "an axis is not a state")
    cut = np.zeros(len(axis))
    cut[axis != LEAF] = fields.array("cuts", np.float64, int((axis != LEAF).sum()))
    # A tree ends where its leaves first outnumber its inner nodes.
    finished = np.maximum.accumulate(np.maximum(np.cumsum(np.where(axis == LEAF, 1, -1)), 0))
    ends = np.flatnonzero(np.diff(finished, prepend=0)) + 1
    if not 1 <= len(ends) <= most or ends[-1] != len(axis):
        fields.refuse("axes", f"expected complete trees, at most {most:,}")
    try:
        return list(map(Partition, np.split(axis, ends[:-1]), np.split(cut, ends[:-1])))
    except ValueError as error:
        fields.refuse("axes", str(error))


def name_in(problem: Problem, name: Any) -> Name:
    """A name of the file that the problem was read from, with nodes numbered as they are when it is saved."""
    stored = problem.stored_nodes
    return renumbered(name, lambda n: node_numbers(problem).get(stored[n]) if 0 <= n < len(stored) else None)


def read_names(fields: Fields, key: str | int, most: int, problem: Problem) -> tuple[Name, ...]:
    if len(names := fields.value(key, list)) > most:
        fields.refuse(key, f"past the limit of {most:,}")
    return tuple(name_in(problem, name) for name in names)


def read_leaves(fields: Fields, name: str) -> list[int]:
    leaves = fields.array(name, np.int64, None).tolist()
    fields.require(leaves == sorted(set(leaves)), name, "expected rising numbers")
    return leaves


def read_slopes(fields: Fields, problem: Problem) -> Slopes:
    if not fields.has("slopes"):
        return ()
    listed = fields.items("slopes", MOST_NAMED)
    for i in listed:
        listed.require(len(listed.value(i, list)) == 2, i, "expected a name and a number")
    return tuple((name_in(problem, listed.value(i, list)[0]), listed.items(i).real(1, 1e300)) for i in listed)
