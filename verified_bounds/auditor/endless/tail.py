"""From bounds on the steps before the horizon to bounds on whole runs."""

from collections.abc import Callable, Iterator

import numpy as np

from ..certificate.claims import require_fit
from ..certificate.records import Claim
from ..numbers.ranges import Range
from ..proofs.cells import add_down
from ..proofs.start_bounds import StartBounds
from ..step.system import System
from .cells import floors_by_cells
from .steady import SteadySystem
from .tubes import floors_by_tubes


def with_tail(
    system: System, claim: Claim, goal: float, prefix: Callable[[float], Iterator[StartBounds]]
) -> Iterator[StartBounds]:
    """Better and better bounds. `prefix` gives those for the steps before the horizon, from a goal for them."""
    problem = system.problem
    if problem.combine != "sum" and (problem.combine == "min") != (claim.sign == 1):
        yield from prefix(goal)  # later rewards can only help
        return
    summed, floors = problem.combine == "sum", _floors(system, claim)
    floor, bounds = -np.inf, None
    while (floor == -np.inf or (floor < goal and not summed)) and (found := next(floors, None)) is not None:
        floor = max(floor, found)

    def whole(bounds: StartBounds) -> StartBounds:
        v = bounds.values
        values = add_down(v, np.array(_rest(system, floor))) if summed else np.minimum(v, floor)
        return bounds.with_values(np.where(v == np.inf, v, values))

    if floor == -np.inf:
        return
    for bounds in prefix(float((Range.of(goal) - _rest(system, floor)).high) if summed else goal):
        yield whole(bounds)
    while bounds and (found := next(floors, None)) is not None:
        floor = max(floor, found)
        yield whole(bounds)


def _floors(system: System, claim: Claim) -> Iterator[float]:
    """Each is under σ·reward at every step from the horizon on."""
    if claim.tail:
        steady = SteadySystem(system.problem, system.scope)
        require_fit(claim.tail.proof, len(steady.states), len(steady.disturbances))
        prove = floors_by_tubes if claim.tail.proof.tubes else floors_by_cells
        yield from (floor for floor in prove(steady, claim.sign, claim.tail) if floor > -np.inf)


def _rest(system: System, floor: float) -> float:
    """At most the discounted sum from the horizon on, which is 0 for a run that has ended."""
    problem = system.problem
    if floor == np.inf or problem.nodes[problem.terminal] != ("CONST", (), 0):
        floor = min(floor, 0.0)
    weight = Range(*system.weight(1, problem.horizon)) * Range.of(1 / (1 - problem.discount))
    return float((weight * floor).low)
