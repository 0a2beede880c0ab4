"""Pairs of rows that no one Lipschitz function could have logged. Floats propose them; rationals decide."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.lipschitz.kd_tree import START, STOP
from verified_bounds.arithmetic.rounding import INF, LARGEST, float_down, float_up
from verified_bounds.knowledge.lipschitz.pairs import STACK, Probe, Rule, compare_neighbours, search_partners
from verified_bounds.knowledge.lipschitz.samples import LipschitzRows

# The search examines about this many rows and nodes of the tree, which is every pair of up to 2,000 rows.
_WORK, _WORK_PER_ROW = 5_000_000, 100
_LEAST_WORK_OF_A_ROW = 50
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


class Conflicts:
    """One examination of a log, on which both the refusal and the least constant and noise rest."""

    def __init__(self, rows: LipschitzRows) -> None:
        self._rows, self._constant = rows, rows.rule.transition
        self._noise = [rows.rule.noise[state] for state in rows.states]
        self._exhaustive = True
        self.pair = self._find(self._constant, self._noise, _WORK_PER_ROW)  # contradicts what is stated
        if self.pair is None and not self._exhaustive:
            # Climbing to the limits follows other leads, and may come upon a pair that the budget missed.
            _ = self.least_constant, self.least_noise
            if self.pair is not None:  # both must then start from it
                del self.least_constant, self.least_noise

    @functools.cached_property
    def least_constant(self) -> float:
        """The log contradicts every smaller constant, at the stated noise. Infinite if none fits."""
        return self._climb(lambda limit: (limit, self._noise), lambda pair: pair.least_constant(self._noise))

    @functools.cached_property
    def least_noise(self) -> float:
        """The log contradicts every smaller noise, the same for each state, at the stated constant."""
        return self._climb(
            lambda limit: (self._constant, [limit] * len(self._noise)),
            lambda pair: pair.least_noise(self._constant),
        )

    def _climb(
        self, rule_at: Callable[[Fraction], tuple[Fraction, list[Fraction]]], needs: Callable[[Pair], float]
    ) -> float:
        """Raise a limit to what each conflicting pair needs, until none is found."""
        limit = 0.0 if self.pair is None else needs(self.pair)
        for _ in range(_MOST_ROUNDS):
            pair = self._find(*rule_at(Fraction(limit) * _JUST_OVER), 0) if limit < INF else None
            if pair is None or (needed := needs(pair)) <= limit:
                break
            if self.pair is None and pair.contradicts(self._constant, self._noise):
                if self._exhaustive:  # a tie to 13 digits, which a refusal would not have seen either
                    break
                self.pair = pair
            limit = needed
        return limit

    def _find(self, constant: Fraction, noise: Sequence[Fraction], work_per_row: int) -> Pair | None:
        """A pair that provably contradicts this constant and noise, and is among the worst."""
        rule = Rule(min(float_up(constant), LARGEST), np.array([float_up(2 * bound) for bound in noise]))
        for places in self._suspects(rule, work_per_row):
            pair = Pair.of(self._rows, *sorted(self._rows.envelope.order[list(places)].tolist()))
            if pair.contradicts(constant, noise):
                return pair
        return None

    def _suspects(self, rule: Rule, work_per_row: int) -> Iterator[tuple[int, int]]:
        """Pairs of places in the envelope, the likeliest conflicts first."""
        arrays = self._rows.envelope.arrays
        if len(arrays.low) < 2:
            return
        roots = arrays.tree.links[: arrays.groups]
        group = np.repeat(np.arange(arrays.groups), roots[:, STOP] - roots[:, START])
        probe = Probe(arrays.low, arrays.high, arrays.faces, group, True)
        suspicion = np.full(len(group), -INF)
        compare_neighbours(arrays, rule, probe, suspicion)
        suspicion[arrays.faces.argmin(axis=0)] = INF
        work = _WORK + work_per_row * len(group)

        def search(count: int, least: float, work: int) -> Iterator[tuple[int, int]]:
            queue = _greatest(suspicion, count)
            excess, partner = np.full(len(queue), least), np.full(len(queue), -1)
            done = search_partners(arrays, rule, probe, queue, excess, partner, work, np.empty(STACK))
            if work_per_row:
                self._exhaustive = done == len(group)
            found = np.flatnonzero(partner >= 0)
            worst = found[_greatest(excess[found], _FIRST_TURNS)]
            return zip(queue[worst].tolist(), partner[worst].tolist(), strict=True)

        # The first few rows name their worst partner even if floats see no conflict, so that ties get decided.
        yield from search(_FIRST_TURNS, -INF, work // 8)
        yield from search(work // _LEAST_WORK_OF_A_ROW, 0.0, work)
        if len(group) <= _FEW_ROWS:
            pairs = itertools.combinations(range(len(group)), 2)
            yield from ((a, b) for a, b in pairs if group[a] == group[b])


def _greatest(values: Floats, count: int) -> Ints:
    """Their places, greatest first, and in the same order on every machine."""
    least = np.partition(values, -count)[-count] if count < len(values) else -INF
    places = np.flatnonzero(values >= least)
    return places[np.argsort(-values[places], kind="stable")[:count]]
