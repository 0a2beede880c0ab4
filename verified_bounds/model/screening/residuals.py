"""The residuals of a source that has a probability, at logged rows, regime by regime."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.model.logs.column import group_rows
from verified_bounds.model.logs.log import Key, Log
from verified_bounds.model.problem import LinearMean, Noise, Problem
from verified_bounds.model.regimes import formulas_of, grid, learned_entries, residuals
from verified_bounds.model.rows import Mask, Rows, is_readable


def uncertain_sources(problem: Problem) -> list[Noise]:
    """What is learned, and then each soft expert as a noise around its low ends."""
    soft = [
        Noise(
            expert.name, expert.when, {state: low for state, (low, _) in expert.ranges.items()}, expert.alpha
        )
        for expert in problem.experts
        if expert.alpha is not None and expert.alpha < 1
    ]
    return [
        noise
        for noise in (*learned_entries(problem), *soft)
        if is_readable(problem.graph, formulas_of(noise))
    ]


@dataclass(frozen=True, eq=False)
class Residuals:
    """Every array has a row for each of the log's. What is unknown is NaN."""

    applies: Mask  # perhaps
    keys: Floats
    values: Floats  # by state, roughly
    blur: Floats  # how far a smooth mean may be from that of the regime
    features: Floats

    @classmethod
    def of(cls, problem: Problem, log: Log, noise: Noise) -> "Residuals":
        rows = Rows.of(problem, log).stepped(formulas_of(noise))
        keys, blur = grid(problem.graph, noise)
        features = noise.mean.features if isinstance(noise.mean, LinearMean) else ()
        lows = [low for low, _ in rows.enclose([blur, *residuals(problem.graph, noise), *features])]
        table = np.column_stack(lows)
        table[~np.isfinite(table)] = np.nan
        places = [np.where(low == high, low, np.nan) for low, high in map(rows.decide, keys)]
        values, rest = np.split(table[:, 1:], [len(noise.around)], axis=1)
        applies = rows.holds(noise.when)[1]
        return cls(applies, np.reshape(places, (len(keys), len(log))).T, values, table[:, 0], rest)

    def regimes(self, among: Mask) -> Iterator[tuple[Key, Ints]]:
        """The rows of each key. Those whose key is unknown come under ()."""
        among, known = among & self.applies, ~np.isnan(self.keys).any(axis=1)
        if len(unknown := np.flatnonzero(among & ~known)):
            yield (), unknown
        rows = np.flatnonzero(among & known)
        first, place = group_rows([*self.keys[rows].T, np.zeros(len(rows))])
        groups = np.split(rows[np.argsort(place, kind="stable")], np.cumsum(np.bincount(place)))
        for group in groups[: len(first)]:
            yield tuple(map(int, self.keys[group[0]])), group

    @property
    def readable(self) -> Mask:
        return ~np.isnan(self.values.sum(axis=1) + self.blur + self.features.sum(axis=1))

    def fit(self, rows: Ints) -> Floats:
        """The weights of a linear mean, roughly. There are none without features."""
        return np.asarray(np.linalg.lstsq(self.features[rows], self.values[rows])[0], np.float64)

    def less(self, weights: Floats, rows: Ints) -> Floats:
        return self.values[rows] - self.features[rows] @ weights
