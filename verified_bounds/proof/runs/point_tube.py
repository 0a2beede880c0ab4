"""Rigorous replay of one run, as a tube from a point."""

from dataclasses import dataclass

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.networks.packing import REAL
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.tubes.propagation import TubeHints, plain_tube
from verified_bounds.step.interface import CONFLICT, DOUBTFUL, PERHAPS_EXCLUDED


@dataclass(frozen=True)
class Replay:
    """If `exists`, some run of the system has an objective in [low, high]."""

    exists: bool
    low: float
    high: float
    kinds: int  # of the branches on the way
    reach: Floats  # [step, state, end]


def replay(objective: Objective, start: Floats, noise: Floats) -> Replay:
    """`noise[step, disturbance]` is the choice at every step. Networks act as the real functions."""
    return replay_within(objective, start, np.stack(admissible(objective.noise, noise), axis=2))


def replay_within(objective: Objective, start: Floats, choices: Floats) -> Replay:
    """`choices[step, disturbance]` is a range."""
    low, high = admissible(objective.start, start)
    reach = np.tile([np.inf, -np.inf], (objective.horizon, len(start), 1))
    found = point_tube(objective).follow_here(
        objective, low[np.newaxis], high[np.newaxis], noise=choices, mode=REAL, reach=reach
    )
    least, most = float(found.lowest[0]), float(found.highest[0])
    exists = (
        not found.kinds[0] & (CONFLICT | DOUBTFUL | PERHAPS_EXCLUDED) and -np.inf < least <= most < np.inf
    )
    return Replay(exists, least, most, int(found.kinds[0]), reach)


def point_tube(objective: Objective) -> TubeHints:
    """No exact run can stand in for that of a flow, so it keeps more symbols."""
    return plain_tube(4 * len(objective.start.low) + (96 if objective.problem.flows else 8), 8)


def admissible(box: Box, point: Floats) -> tuple[Floats, Floats]:
    """Ranges, as near the point as can be, that surely hold a value that the box allows.

    An end such as 0.1 is no double, so a point within rounding of it stands for that end's enclosure.
    """
    point = np.clip(np.where(box.whole, np.round(point), point), box.low, box.high)
    at_low, at_high = point < box.inner_low, point > box.inner_high
    low = np.where(at_low, box.low, np.where(at_high, box.inner_high, point))
    return low, np.where(at_low, box.inner_low, np.where(at_high, box.high, point))
