"""The proof `shared cells`: one partition for all steps, each cell's image taken once, and constant bounds."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..control import advance, parallel
from ..numbers.ranges import Range, doubles_around, multiply_up
from ..numbers.symbols import ranges
from ..step.step import Step
from .cells import add_down
from .images import HALVINGS, Cells, confine
from .start_bounds import StartBounds, Task
from .trees import Partition, inside

ENDED, OUTSIDE = -1, -2  # the targets for the end of the run, and for the outside of the domain


def prove_by_shared_cells(task: Task) -> Iterator[StartBounds]:
    system, claim, proof = task.system, task.claim, task.proof
    step, pieces = Step(system, claim.step, claim.step.named), StartBounds.unproved(system, proof.trees[0])
    domain = Range(*proof.arrays["domain"]).inward(system.whole)
    if step.reads_step() or not inside(system.start, domain):
        yield pieces
        return
    partition = Partition(proof.trees[0], system.whole, domain)
    _, leaves, boxes = partition.parts(domain[:, None])
    levels = proof.arrays["levels"][leaves].astype(np.int64)
    for halvings in HALVINGS:
        cells = Cells(step, None, claim.sign, boxes, levels, halvings)
        moves = parallel(partial(moves_of, cells, partition, domain), cells.batches())
        yield pieces.with_values(_iterate(task, moves, leaves, len(partition.rows))[pieces.leaves])


def moves_of(cells: Cells, partition: Partition, domain: Range, batch: np.ndarray) -> list[np.ndarray]:
    """Each branch's cell and least reward; the undefined cells; and pairs of a branch and one of its targets.

    A target is a leaf, or else `ENDED` or `OUTSIDE`.
    """
    branches = cells.branches(batch)
    reached = ranges(branches.next)
    sources = [np.flatnonzero(branches.may_end), branches.going[~inside(reached, domain[:, None])]]
    targets = [np.full(len(sources[0]), ENDED), np.full(len(sources[1]), OUTSIDE)]
    for going, leaf, parts in partition.cover(reached):
        _, empty = confine(branches.next.take(going, axis=2), parts)
        sources.append(branches.going[going[~empty]])
        targets.append(leaf[~empty])
    return [branches.cell, branches.reward.low, branches.undefined, *map(np.concatenate, (sources, targets))]


def gathered(moves: list[list[np.ndarray]]) -> list[np.ndarray]:
    """The moves of several batches as one."""
    starts = np.cumsum([0, *(len(move[0]) for move in moves)])
    cell, reward, undefined, _, target = map(np.concatenate, zip(*moves, strict=True))
    source = np.concatenate([move[3] + start for move, start in zip(moves, starts, strict=False)])
    return [cell, reward, undefined, source, target]


def _iterate(task: Task, moves: list[list[np.ndarray]], leaves: np.ndarray, count: int) -> np.ndarray:
    """Each leaf's value for the whole horizon; -∞ if it is no cell."""
    cell, reward, undefined, source, target = gathered(moves)
    empty = np.full(count + 2, -np.inf)
    empty[leaves], empty[ENDED] = np.inf, 0.0
    empty[leaves[undefined]] = -np.inf
    leaf, (least_discount, most_discount) = leaves[cell], doubles_around(task.system.discount)
    values = empty.copy()
    np.minimum.at(values, leaf, reward)
    for _ in range(task.system.horizon - 1):
        advance(1 / task.system.horizon)
        later = np.full(len(reward), np.inf)
        np.minimum.at(later, source, values[target])
        if least_discount < 1:
            discounted = -multiply_up(-later, np.where(later < 0, most_discount, least_discount))
            later = np.where(later == np.inf, later, discounted)
        before, values = values, empty.copy()
        np.minimum.at(values, leaf, add_down(reward, later))
        if np.array_equal(before, values):
            break
    return values[:count]
