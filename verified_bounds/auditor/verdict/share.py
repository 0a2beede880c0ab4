"""The share of the starts from which a threshold is proved. Volumes are summed exactly."""

import math
from fractions import Fraction

import numpy as np

from ..certificate.exact import apply, ends, exact
from ..certificate.graph import reads
from ..certificate.records import Problem, Variable
from ..control import parallel, tick
from ..numbers.ranges import Range, where
from ..proofs.trees import joined
from ..step.system import System
from .allowed import Allowed

CUTS = 2**19  # eight times what `certify` makes
ROUNDING = 2e-12  # a tenth of the room that a claim leaves: no more cuts are made for so little doubt
CHUNK = 2**12  # boxes


class Sides:
    """The sides of a system's start box."""

    def __init__(self, system: System) -> None:
        problem = system.problem
        sides: list[tuple[str, float, float] | None] = []
        for state in problem.states:
            sides += [None] * bool(state.values) + [_inner_side(problem, state)]
        sides += [_inner_side(problem, parameter) for parameter in problem.parameters]
        self.outer, self.whole = system.start[:, None], system.whole
        self.wide = np.zeros(len(self.whole), bool)
        self.assumed = self.wide.copy()  # those that `assume` reads
        self.inner = Range(self.outer.low.copy(), self.outer.high.copy())
        named = reads(problem, *problem.assume)
        for i, side in enumerate(sides):
            if side:
                self.wide[i], self.assumed[i] = True, side[0] in named
                self.inner.low[i], self.inner.high[i] = side[1:]
        self.inner = self.inner.inward(self.whole[:, None])

    def volume(self, boxes: Range, weights: np.ndarray | None = None) -> Fraction:
        """The sum of the boxes' volumes, each times its weight."""
        total = Fraction(0)
        for start in range(0, boxes.low.shape[1], CHUNK):
            part = slice(start, start + CHUNK)
            product, unit = _integers(np.ones(boxes.low[0, part].shape) if weights is None else weights[part])
            for i in np.flatnonzero(self.wide):
                tick()
                (low, high), step = _integers(np.array([boxes.low[i, part], boxes.high[i, part]]))
                product, unit = product * np.maximum(high - low + int(self.whole[i]) * step, 0), unit * step
            total += Fraction(product.sum(), unit)
        return total

    def lengths(self, boxes: Range) -> np.ndarray:
        """Roughly each side's length over the start box's, for choices."""
        own, outer = (x.high / 2 - x.low / 2 + self.whole[:, None] / 2 for x in (boxes, self.outer))
        return np.where(self.wide[:, None], np.nan_to_num(own / outer), 1.0)


def _inner_side(problem: Problem, variable: Variable) -> tuple[str, float, float] | None:
    """The doubles just inside the ends of the variable or of its index. None if it surely has no width."""
    if variable.values:
        return variable.name, 0, len(variable.values) - 1
    low, high = exact(problem, variable.low, {}), exact(problem, variable.high, {})
    if variable.low == variable.high or (
        low is not None and high is not None and apply("EQ", low, high) == 1
    ):
        return None
    return variable.name, ends(low)[1], ends(high)[0]


def _integers(x: np.ndarray) -> tuple[np.ndarray, int]:
    """Python's integers, and the one power of two that they are divided by to give these doubles."""
    fraction, exponent = np.frexp(x)
    shift = max(0, 53 - int(exponent.min()))
    digits = np.ldexp(fraction, 53).astype(np.int64).astype(object)
    return digits << (exponent - 53 + shift).astype(object), 1 << shift


def share_is_proved(system: System, pieces: Range, fails: np.ndarray, claimed: Fraction) -> bool:
    if not 0 < claimed <= 1 or not fails.any():
        return claimed <= 1
    if np.isinf(system.start.magnitude()).any():  # doubles could not enclose an end, so there are no volumes
        return False
    sides = Sides(system)
    if not system.problem.assume:
        inner = sides.volume(sides.inner)
        return inner > 0 and 1 - sides.volume(pieces[:, fails]) / inner >= claimed
    excess = max(Fraction(0), sides.volume(pieces) - sides.volume(sides.outer))
    inside = pieces[:, ~fails].cut(sides.inner)
    inside = inside[:, (inside.low <= inside.high).all(axis=0)]
    boxes = joined(inside, pieces[:, fails])
    return _pave(system, sides, boxes, inside.low.shape[1], excess, claimed)


def _pave(
    system: System, sides: Sides, boxes: Range, passing: int, excess: Fraction, claimed: Fraction
) -> bool:
    """I/(I + O) is at least the claim if I > 0 and (1 - claim)·I ≥ claim·O. The first boxes are those that pass."""
    allowed = Allowed(system, sides.wide & ~sides.whole)
    fails = np.arange(boxes.low.shape[1]) >= passing
    parts, cuts = _fractions(allowed, boxes), 0
    final = np.zeros(len(fails), bool)  # cannot be cut

    def holds(passing_parts: np.ndarray, failing_parts: np.ndarray) -> bool:
        good = sides.volume(boxes[:, ~fails], passing_parts[~fails]) - excess
        bad = sides.volume(boxes[:, fails], failing_parts[fails])
        return good > 0 and (1 - claimed) * good >= claimed * bad

    while not holds(parts.low, parts.high):
        sizes = sides.lengths(boxes).prod(axis=0)
        stakes = np.where(fails, float(claimed), float(1 - claimed) + 1e-9) * sizes
        doubt = np.where(final, 0.0, stakes * (parts.high - parts.low))
        settled = not doubt.sum() > ROUNDING * float(claimed) * (sizes * parts.high).sum()
        if settled or cuts >= CUTS or not holds(parts.high, parts.low):
            return False
        # Cut the most doubtful boxes, which hold three quarters of all doubt.
        order = np.argsort(-doubt)
        chosen = order[: 1 + min(np.searchsorted(np.cumsum(doubt[order]), 0.75 * doubt.sum()), CUTS - cuts)]
        cuts += max(len(chosen), CUTS // 500)  # This also limits the rounds.
        halves, their_parts, cut = _halve(allowed, sides, boxes[:, chosen], parts[chosen])
        final[chosen[~cut]] = True
        kept, both = np.delete(np.arange(len(fails)), chosen[cut]), np.tile(cut, 2)
        boxes, parts = joined(boxes[:, kept], halves[:, both]), joined(parts[kept], their_parts[both])
        parents = np.concatenate([kept, chosen[cut], chosen[cut]])
        fails, final = fails[parents], final[parents]
    return True


def _halve(allowed: Allowed, sides: Sides, boxes: Range, parts: Range) -> tuple[Range, Range, np.ndarray]:
    """All lower halves and then all upper ones, their allowed fractions, and which boxes could be cut."""
    count = len(parts.low)
    best, best_parts, best_score = joined(boxes, boxes), joined(parts, parts), np.full(count, -math.inf)
    lengths = sides.lengths(boxes)
    for i in np.flatnonzero(sides.assumed):
        low, high = boxes.low[i], boxes.high[i]
        middle = np.floor(low / 2 + high / 2) if sides.whole[i] else low / 2 + high / 2
        apart = abs(middle) < 2.0**52 if sides.whole[i] else low < middle
        possible = apart & (low <= middle) & (middle < high)
        halves = joined(boxes, boxes)
        halves.high[i, :count] = np.where(possible, middle, high)
        halves.low[i, count:] = np.where(possible, middle + sides.whole[i], low)
        found = _fractions(allowed, halves)
        # Prefer the side whose cut removes most doubt, or failing that a long one.
        gain = 1 - (found.high - found.low).reshape(2, count).mean(axis=0) / (parts.high - parts.low)
        length = lengths[i] / lengths[sides.assumed].max(axis=0)
        score = np.where(possible, np.fmax(gain, 0) + 0.1 * length, -math.inf)
        better = np.tile(score > best_score, 2)
        best, best_parts = where(better, halves, best), where(better, found, best_parts)
        best_score = np.fmax(best_score, score)
    return best, best_parts, best_score > -math.inf


def _fractions(allowed: Allowed, boxes: Range) -> Range:
    chunks = (boxes[:, start : start + CHUNK] for start in range(0, boxes.low.shape[1], CHUNK))
    return joined(*parallel(allowed, chunks))
