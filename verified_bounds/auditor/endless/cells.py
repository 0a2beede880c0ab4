"""The tail `closed cells`: the cells that runs can reach, none of which leads out of the domain."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..certificate.records import Ending
from ..control import parallel, tick
from ..formulas.evaluation import constant_ranges
from ..numbers.ranges import Range
from ..proofs.images import HALVINGS, Cells
from ..proofs.shared_cells import ENDED, gathered, moves_of
from ..proofs.trees import Partition, inside
from ..step.step import Step
from .steady import SteadySystem, unbounded


def floors_by_cells(system: SteadySystem, sign: int, tail: Ending) -> Iterator[float]:
    domain, start = unbounded(tail.proof.arrays["domain"]).inward(system.whole), _start(system)
    if not inside(start, domain):
        return
    step, partition = (
        Step(system, tail.step, tail.step.named),
        Partition(tail.proof.trees[0], system.whole, domain),
    )
    _, leaves, boxes = partition.parts(domain[:, None])
    levels, count = tail.proof.arrays["levels"][leaves].astype(np.int64), len(partition.rows)
    first = np.isin(np.arange(count + 2), partition.parts(start[:, None])[1])
    for halvings in HALVINGS:
        cells = Cells(step, 1, sign, boxes, levels, halvings)
        cell, reward, undefined, source, target = gathered(
            parallel(partial(moves_of, cells, partition, domain), cells.batches())
        )
        after = partial(_after, leaves[cell][source], target)
        safe = np.isin(np.arange(count + 2), np.delete(leaves, undefined))
        safe[ENDED] = True
        if safe[_closure(after, first)].all():
            used = first
            for _ in range(system.problem.horizon):
                if np.array_equal(used, used := after(used)):
                    break
            yield float(reward[_closure(after, used)[leaves[cell]]].min(initial=np.inf))


def _start(system: SteadySystem) -> Range:
    """Step 0 is taken as step 1, where a state with values is not picked by its index but holds one itself."""
    low, high = system.start.low.copy(), system.start.high.copy()
    for x in (x for x in system.problem.states if x.values):
        values = constant_ranges(system.graph, [system.finish(system.stored[node]) for node in x.values])
        i = system.states.index(x.name)
        low[i], high[i] = values.low.min(), values.high.max()
    return Range(low, high).inward(system.whole)


def _after(source: np.ndarray, target: np.ndarray, used: np.ndarray) -> np.ndarray:
    tick()
    reached = np.zeros_like(used)
    reached[target[used[source]]] = True
    return reached


def _closure(after: Callable[[np.ndarray], np.ndarray], used: np.ndarray) -> np.ndarray:
    """These, and all that are in use at any later step."""
    while not np.array_equal(used, used := used | after(used)):
        pass
    return used
