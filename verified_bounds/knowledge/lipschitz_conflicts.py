"""Pairs of rows that no one Lipschitz function could have logged. Floats propose them; rationals decide."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.envelope_tree import START, STOP
from verified_bounds.arithmetic.jit import Floats, Ints
from verified_bounds.arithmetic.rounding import INF, LARGEST, float_down, float_up
from verified_bounds.knowledge.lipschitz_pairs import STACK, Probe, Rule, compare_neighbours, search_partners
from verified_bounds.knowledge.lipschitz_rows import LipschitzRows

# The search examines about this many rows and nodes of the tree, which is every pair of up to 2,000 rows.
_WORK, _WORK_PER_ROW = 5_000_000, 100
_FIRST_TURNS = 64
_FEW_ROWS = 24  # up to here, every pair is also decided exactly
_JUST_OVER = 1 + Fraction(1, 2**36)
_MOST_ROUNDS = 40
_ROOT_BITS = 128


@dataclass(frozen=True)
class Pair:
    """Two rows: how far their residuals differ at least, and their scaled coordinates at most."""

    first: int
    second: int
    differences: Sequence[Fraction]
    scale: Sequence[Fraction]
    distances: tuple[Fraction, Fraction]  # of states and of actions; squared for l2
    norm: str

    @classmethod
    def of(cls, rows: LipschitzRows, first: int, second: int) -> "Pair":
        scale, states = [rows.rule.scale[name] for name in rows.coordinates], len(rows.states)
        residuals = zip(rows.residual(first), rows.residual(second), strict=True)
        points = zip(rows.point(first), rows.point(second), scale, strict=True)
        apart = [max(a[1] - b[0], b[1] - a[0]) / unit for a, b, unit in points]
        distances = _size(rows.rule.norm, apart[:states]), _size(rows.rule.norm, apart[states:])
        differences = [max(a[0] - b[1], b[0] - a[1]) for a, b in residuals]
        return cls(first, second, differences, scale[:states], distances, rows.rule.norm)

    def _spread(self, noise: Sequence[Fraction]) -> Fraction:
        terms = zip(self.differences, noise, self.scale, strict=True)
        return _size(self.norm, [max(gap - 2 * bound, Fraction(0)) / unit for gap, bound, unit in terms])

    def contradicts(self, constant: Fraction, noise: Sequence[Fraction]) -> bool:
        if self.norm != "l2":
            return self._spread(noise) > constant * sum(self.distances)
        states, actions = (constant**2 * distance for distance in self.distances)
        rest = self._spread(noise) - states - actions  # √spread > √states + √actions, squared twice
        return rest > 0 and rest**2 > 4 * states * actions

    def least_constant(self, noise: Sequence[Fraction]) -> float:
        spread, distance = self._spread(noise), sum(self.distances)
        if self.norm == "l2":
            spread, distance = _root(spread)[0], sum(_root(square)[1] for square in self.distances)
        return float_down(spread / distance) if distance else INF if spread else 0.0

    def least_noise(self, constant: Fraction) -> float:
        """The greatest double at which they still conflict, by bisection over the doubles' bit patterns."""
        low, high = 0, int(np.float64(LARGEST).view(np.int64))
        while high - low > 1:
            middle = (low + high) // 2
            noise = [Fraction(float(np.int64(middle).view(np.float64)))] * len(self.scale)
            low, high = (middle, high) if self.contradicts(constant, noise) else (low, middle)
        return float(np.int64(low).view(np.float64))


def _size(norm: str, terms: Sequence[Fraction]) -> Fraction:
    if norm == "linf":
        return max(terms, default=Fraction(0))
    return sum((term * term if norm == "l2" else term for term in terms), Fraction(0))


def _root(square: Fraction) -> tuple[Fraction, Fraction]:
    whole = square.numerator * square.denominator << 2 * _ROOT_BITS
    root, unit = math.isqrt(whole), square.denominator << _ROOT_BITS
    return Fraction(root, unit), Fraction(root + (root * root < whole), unit)


def find_conflict(rows: LipschitzRows, constant: Fraction, noise: Sequence[Fraction]) -> Pair | None:
    """A pair that provably contradicts this constant and noise, and is among the worst."""
    rule = Rule(min(float_up(constant), LARGEST), np.array([float_up(2 * bound) for bound in noise]))
    for places in _suspects(rows, rule):
        pair = Pair.of(rows, *sorted(rows.envelope.order[list(places)].tolist()))
        if pair.contradicts(constant, noise):
            return pair
    return None


def least_allowed_constant(rows: LipschitzRows, start: float = 0.0) -> float:
    noise = [rows.rule.noise[state] for state in rows.states]
    return _raise(
        start, lambda limit: find_conflict(rows, limit, noise), lambda pair: pair.least_constant(noise)
    )


def least_allowed_noise(rows: LipschitzRows, start: float = 0.0) -> float:
    constant, states = rows.rule.transition, len(rows.states)
    return _raise(
        start,
        lambda limit: find_conflict(rows, constant, [limit] * states),
        lambda pair: pair.least_noise(constant),
    )


def _raise(
    limit: float, conflict_at: Callable[[Fraction], Pair | None], needs: Callable[[Pair], float]
) -> float:
    """Raise a limit to what each conflicting pair needs, until none is found."""
    for _ in range(_MOST_ROUNDS):
        pair = conflict_at(Fraction(limit) * _JUST_OVER) if limit < INF else None
        if pair is None or (needed := needs(pair)) <= limit:
            break
        limit = needed
    return limit


def _suspects(rows: LipschitzRows, rule: Rule) -> Iterator[tuple[int, int]]:
    """Pairs of places in the envelope, the likeliest conflicts first."""
    arrays = rows.envelope.arrays
    if len(arrays.low) < 2:
        return
    roots = arrays.tree.links[: arrays.groups]
    group = np.repeat(np.arange(arrays.groups), roots[:, STOP] - roots[:, START])
    probe = Probe(arrays.low, arrays.high, arrays.faces, group, True)
    suspicion = np.full(len(group), -INF)
    compare_neighbours(arrays, rule, probe, suspicion)
    suspicion[arrays.faces.argmin(axis=0)] = INF
    work = _WORK + _WORK_PER_ROW * len(group)

    def search(queue: Ints, least: float, work: int) -> Iterator[tuple[int, int]]:
        excess, partner = np.full(len(queue), least), np.full(len(queue), -1)
        search_partners(arrays, rule, probe, queue, excess, partner, work, np.empty(STACK))
        found = np.flatnonzero(partner >= 0)
        worst = found[_greatest(excess[found], _FIRST_TURNS)]
        return zip(queue[worst].tolist(), partner[worst].tolist(), strict=True)

    # The first few rows name their worst partner even if floats see no conflict, so that ties get decided.
    yield from search(_greatest(suspicion, _FIRST_TURNS), -INF, work // 8)
    yield from search(_greatest(suspicion, len(group)), 0.0, work)
    if len(group) <= _FEW_ROWS:
        yield from ((a, b) for a, b in itertools.combinations(range(len(group)), 2) if group[a] == group[b])


def _greatest(values: Floats, count: int) -> Ints:
    """Their places, greatest first, and in the same order on every machine."""
    least = np.partition(values, -count)[-count] if count < len(values) else -INF
    places = np.flatnonzero(values >= least)
    return places[np.argsort(-values[places], kind="stable")[:count]]
