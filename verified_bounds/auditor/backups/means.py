"""The backup of a mean: a function for each source, from those of the next step's cells."""

import numpy as np

from ..numbers.ranges import TINY, Range
from .cover import padded
from .functions import add_down, below_all, lowered, or_else, pad
from .links import Links
from .outcomes import Outcomes


class Means:
    """The next step's functions, ready for a backup."""

    def __init__(self, functions: np.ndarray) -> None:
        self.functions, self.least = padded(functions)

    def back_up(self, links: Links, outcomes: Outcomes, weight: Range) -> np.ndarray:
        later, tilt, offset = links.cover.bounds(self.functions, self.least)
        later = np.where(links.may_end, np.minimum(later, 0.0), later)
        tilt, offset = np.where(links.may_end, 0.0, tilt), np.where(links.may_end, later, offset)
        least = links.least if weight.low == 1 else (Range(links.least, np.inf) * weight).low
        floor = add_down(least, later)

        reward, error = links.reward
        f = reward * weight.low
        loss = error * weight.high + 2 * (weight.high - weight.low) * np.abs(reward).sum(axis=0)
        for t, (moved, error) in zip(tilt, links.next, strict=True):
            f += np.where(t == 0, 0.0, t * moved)
            loss += np.where(t == 0, 0.0, np.abs(t) * error)
        f[0] += offset - (loss + pad(2 * len(tilt)) * (loss + np.abs(offset)) + TINY)
        found = _outcomes(f, links.coordinates, floor, links.outcome, len(links.lost), len(outcomes.picked))
        found[0, links.lost], found[1:, links.lost] = -np.inf, 0.0
        return outcomes.mean(found, links.masses)


def _outcomes(
    f: np.ndarray, over: Range, floor: np.ndarray, outcome: np.ndarray, count: int, picked: int
) -> np.ndarray:
    """From links' functions, whose last slopes are on so many of the adversary's coordinates."""
    kept = len(f) - 1 - picked
    f = np.vstack([lowered(f[0], f[1 + kept :], over[kept:]), f[1 : 1 + kept]])
    f = or_else(f, np.where(np.isfinite(f).all(axis=0), -np.inf, floor))
    return below_all(f, over[:kept], floor, outcome, count)


def mean_at_the_start(f: np.ndarray, allowed: np.ndarray, start: Outcomes) -> float:
    """From the function of each of the start's boxes."""
    boxes = start.boxes.take(np.flatnonzero(allowed))
    f, over = f[:, allowed], boxes.coordinates(boxes.sides, [*start.drawn, *start.picked])
    floor = np.fmax(lowered(f[0], f[1:], over), -np.inf)
    found = _outcomes(f, over, floor, start.outcome[allowed], start.count, len(start.picked))
    return float(start.mean(found, start.masses())[0, 0])
