"""Whether the start bounds from a claim's proofs meet the claim."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from ..certificate.claims import require_fit
from ..certificate.records import Claim
from ..numbers.ranges import doubles_around
from ..proofs.start_bounds import StartBounds
from ..step.system import System
from .published import outward
from .share import share_is_proved


class NotProved(Exception):
    pass


def prove(system: System, claim: Claim, attempts: Iterator[StartBounds]) -> StartBounds:
    """The first start bounds that meet the claim. No attempt starts before the hints are known to fit."""
    for proof in claim.proofs:
        require_fit(proof, len(system.states), len(system.disturbances))
    if claim.mean and not 0 < system.scope.alpha < 1:
        raise NotProved("a step's alpha must be above 0 and below 1")
    shortfall = "nothing"
    for bounds in attempts:
        least = float(bounds.values.min(initial=np.inf))
        if not least < np.inf:
            raise NotProved("no run is left")
        if claim.bound is not None and not claim.sign * claim.bound <= least:
            found = None if least == -np.inf else outward(claim.sign * Fraction(least), claim.sign)
            shortfall = "no bound" if found is None else f"only {found}"
        elif claim.threshold is not None and claim.share is not None:
            fails = ~(bounds.values >= doubles_around(claim.sign * claim.threshold)[1])
            if share_is_proved(system, bounds.boxes, fails, claim.share):
                return bounds
            shortfall = "a smaller share of the starts"
        else:
            return bounds
    raise NotProved(f"its proofs give {shortfall}")


def title(claim: Claim) -> str:
    runs = "all runs" if claim.excursions is None else f"runs with at most {claim.excursions} excursions"
    return f"the {'lower' if claim.sign == 1 else 'upper'} bound on {'the mean' if claim.mean else runs}"


def in_preorder(bounds: StartBounds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pieces' tree, without the leaves that the start box misses and the cuts that lead to those alone."""
    tree = bounds.partition
    inner, nodes = tree.axes >= 0, np.arange(len(tree.axes))
    pieces = nodes[~inner][bounds.leaves]
    values, used = np.full(len(nodes), -np.inf), np.zeros(len(nodes), bool)
    values[pieces], used[pieces] = bounds.values, True
    # `last` becomes each subtree's last node. A cut is used if there are pieces on both of its sides.
    last = np.where(inner, tree.right, nodes)
    while inner[last].any():
        last = last[last]
    so_far = np.cumsum(used)
    with_left = so_far[np.where(inner, tree.right - 1, nodes)]
    used |= (so_far < with_left) & (with_left < so_far[last])
    return tree.axes[used].astype(np.int16), np.where(inner, tree.cuts, 0.0)[used], values[used]
