"""The kinds of proof, and how a claim's proofs are combined."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..certificate.records import Claim
from ..endless.tail import with_tail
from ..numbers.ranges import Range, doubles_around
from ..proofs.cells import prove_by_cells
from ..proofs.cut_tubes import prove_by_cut_tubes
from ..proofs.quadratic import prove_by_quadratics
from ..proofs.shared_cells import prove_by_shared_cells
from ..proofs.start_bounds import Spread, StartBounds, Task
from ..proofs.states import prove_by_states
from ..proofs.terms import prove_by_terms
from ..proofs.trees import ONE_LEAF
from ..proofs.tubes import prove_by_tubes
from ..regions.prove import prove as prove_by_regions
from ..step.system import System


def _one_region(task: Task) -> Iterator[StartBounds]:
    value = prove_by_regions(task.system, task.claim, task.proof)
    pieces = StartBounds.unproved(task.system, ONE_LEAF)
    yield pieces.with_values(np.full(len(pieces.values), value))


# Each kind first follows its hints. Asked again, it tries harder, a bounded number of times, on the same pieces.
KINDS: dict[str, Callable[[Task], Iterator[StartBounds]]] = {
    "cells": prove_by_cells,
    "shared cells": prove_by_shared_cells,
    "terms": prove_by_terms,
    "tubes": prove_by_tubes,
    "cut tubes": prove_by_cut_tubes,
    "states": prove_by_states,
    "quadratic": prove_by_quadratics,
    **dict.fromkeys(("boxes", "convex", "ball", "fonteneau"), _one_region),
}


def attempts(system: System, claim: Claim, spread: Spread | None = None) -> Iterator[StartBounds]:
    """Better and better bounds from all of a claim's proofs. Pieces that meet the claim are not improved."""
    claimed = [claim.bound, claim.threshold if (claim.share or 0) > 0 else None]
    goals = [doubles_around(claim.sign * x)[1] for x in claimed if x is not None]
    if not goals:
        yield StartBounds.unproved(system, ONE_LEAF)
    elif system.problem.endless:
        yield from with_tail(system, claim, max(goals), partial(_to_the_horizon, system, claim, spread))
    else:
        yield from _to_the_horizon(system, claim, spread, max(goals))


def _to_the_horizon(
    system: System, claim: Claim, spread: Spread | None, goal: float
) -> Iterator[StartBounds]:
    best: StartBounds | None = None

    def wanted() -> Range:
        return system.start[:, None] if best is None else best.below(goal)

    tasks = [Task(system, claim, j, goal, wanted, spread) for j in range(len(claim.proofs))]
    proofs = [KINDS[task.proof.kind](task) for task in tasks]
    for proof in proofs:
        bounds = next(proof)
        best = bounds if best is None else best.raised(bounds)
        if np.all(best.values >= goal):
            break
    if best is None:
        return
    yield best
    # Any proof may be the one that fell short. The small ones are quick to try again.
    sizes = [sum(len(tree.axes) for tree in proof.trees) for proof in claim.proofs]
    for j in np.argsort(sizes, kind="stable"):
        for bounds in proofs[j]:
            best = best.raised(bounds)
            yield best
