"""Chooses a logged row for each step: the nearest ones, or the sequence that gives Fonteneau's best bound."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.arithmetic.lipschitz.envelope import NORMS, close_norm, grow_norm
from verified_bounds.errors import InputError
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.regions.balls import Rows

_BATCH = 8192  # rows between two looks at the clock
_DOMINATORS = 16
_LEAF = 8  # paths in a leaf of the search tree


class _Paths(NamedTuple):
    """Partial sequences, in the order of a tree whose node i has the children 2i and 2i + 1."""

    points: Floats  # where each one has led: the state and the policy's action, scaled
    costs: Floats
    low: Floats  # by node
    high: Floats
    least: Floats


class RowSearch:
    def __init__(self, objective: Objective, rows: Rows) -> None:
        self.objective, self.rows = objective, rows
        names = rows.logged.coordinates
        self._weights = np.array([float(1 / rows.rule.scale[name]) for name in names])
        self._points = np.column_stack([rows.log.columns[name][0] for name in names]) * self._weights
        self._by_group: dict[int | None, Ints] = {}
        self._start = rows.start()[0]

    def nearest(self) -> Ints:
        """At each step, the row nearest to where the one before led."""
        chosen, centre = np.empty(self.objective.horizon, np.int64), self._start
        for step in range(len(chosen)):
            candidates = self._candidates(step)
            chosen[step] = candidates[
                self._distances(self._queries(step, centre), self._points[candidates]).argmin()
            ]
            centre = self.rows.outcomes(chosen[step : step + 1])
        return chosen

    def best(self, known: Ints) -> Ints:
        """Viterbi's algorithm, less every partial sequence that already costs more than all of `known`."""
        gains, limit = self._gains(), self._cost(known)
        if not np.isfinite([*gains, limit]).all():
            return known
        limit *= 1 + 1e-9
        centres, costs, trail = self._start, np.zeros(1), []
        for step, gain in enumerate(gains):
            candidates = self._candidates(step)
            regrets = self._regrets(step, candidates)
            costs, sources = self._extended(
                self._queries(step, centres), costs, candidates, gain, limit - regrets
            )
            kept = np.flatnonzero(sources >= 0)
            if len(kept) == 0:
                return known
            trail.append((candidates[kept], sources[kept]))
            centres, costs = self.rows.outcomes(candidates[kept]), (costs + regrets)[kept]
        chosen, place = np.empty_like(known), costs.argmin()
        for step in reversed(range(len(trail))):
            chosen[step], place = trail[step][0][place], trail[step][1][place]
        return chosen

    def _candidates(self, step: int) -> Ints:
        self.objective.watch.check()
        groups = self.rows.logged.group
        group = None if groups is None else self.rows.group(step)
        if groups is not None and group is None:
            raise InputError(
                f"no logged row takes exactly the policy's action at step {step}, and with `discrete_actions` "
                "only such rows count: log that action, or change the policy"
            )
        if group not in self._by_group:
            self._by_group[group] = (
                np.arange(len(self._points)) if groups is None else np.flatnonzero(groups == group)
            )
        return self._by_group[group]

    def _queries(self, step: int, centres: Interval) -> Floats:
        parts = (
            [centres] if self.rows.logged.grouped else [centres, self.rows.policy(np.array([step]), centres)]
        )
        return np.hstack([part.low for part in parts]) * self._weights

    def _distances(self, query: Floats, points: Floats) -> Floats:
        order = {"l1": 1, "l2": 2, "linf": np.inf}[self.rows.rule.norm]
        parts = np.split(points - query, [len(self.rows.states)], axis=1)
        return np.sum([np.linalg.norm(part, order, axis=1) for part in parts if part.size], axis=0)

    def _gains(self) -> Floats:
        """What a unit of distance at each step costs the bound, then and later."""
        rule = self.rows.rule
        growth, gains = float(rule.transition * self.rows.stretch), self.objective.weights[:, 1].copy()
        for step in reversed(range(len(gains) - 1)):
            gains[step] += growth * gains[step + 1]
        return gains * float(rule.reward or 0)

    def _regrets(self, step: int, candidates: Ints) -> Floats:
        """How much less each row's reward is worth than the best one's."""
        rows = self.rows
        rewards = rows.reward(np.array([step]), rows.table(rows.states + rows.actions, candidates))
        worth = (rewards.low if self.objective.sign > 0 else -rewards.high) * self.objective.weights[step, 1]
        return np.nan_to_num(worth.max() - worth, nan=np.inf, posinf=np.inf)

    def _cost(self, chosen: Ints) -> float:
        total, centre = 0.0, self._start
        for step, gain in enumerate(self._gains()):
            candidates, row = self._candidates(step), chosen[step : step + 1]
            total += gain * self._distances(self._queries(step, centre), self._points[row])[0]
            total += self._regrets(step, candidates)[np.searchsorted(candidates, row[0])]
            centre = self.rows.outcomes(row)
        return total

    def _undominated(self, points: Floats, costs: Floats, gain: float) -> Ints:
        """The paths worth extending: one is not, if a cheap one could pay for the way to its end and still win."""
        kept = np.flatnonzero(np.isfinite(points).all(axis=1))
        for cheap in kept[np.argsort(costs[kept], kind="stable")[:_DOMINATORS]]:
            kept = kept[costs[kept] <= costs[cheap] + gain * self._distances(points[cheap], points[kept])]
        return kept

    def _extended(
        self, points: Floats, costs: Floats, candidates: Ints, gain: float, limits: Floats
    ) -> tuple[Floats, Ints]:
        """For each candidate, the cheapest way there and the path that it extends: −1 if over its limit."""
        usable = self._undominated(points, costs, gain)
        sources = np.full(len(candidates), -1)
        if len(usable) == 0:
            return limits, sources
        order, paths = _tree_of(points[usable], costs[usable])
        metric = len(self.rows.states), NORMS[self.rows.rule.norm], float(gain)
        for begin in range(0, len(candidates), _BATCH):
            self.objective.watch.check()
            part = slice(begin, begin + _BATCH)
            _extend(
                paths,
                self._points[candidates[part]],
                *metric,
                limits[part],
                sources[part],
                np.empty(128, int),
            )
        return limits, np.where(sources < 0, -1, usable[order][sources])


def _tree_of(points: Floats, costs: Floats) -> tuple[Ints, _Paths]:
    """Halves the paths along the widest side, level by level. Repeats pad their number to a power of two."""
    depth = int(np.ceil(np.log2(max(1, len(points) / _LEAF))))
    order = np.sort(np.arange(_LEAF << depth) % len(points))
    low, high = np.zeros((2, 2 << depth, points.shape[1]))
    least = np.zeros(2 << depth)
    for level in range(depth + 1):
        blocks, nodes = order.reshape(1 << level, -1), slice(1 << level, 2 << level)
        held = points.T[:, blocks]
        low[nodes], high[nodes], least[nodes] = (
            held.min(axis=2).T,
            held.max(axis=2).T,
            costs[blocks].min(axis=1),
        )
        along = held[(high[nodes] - low[nodes]).argmax(axis=1), np.arange(len(blocks))]
        order = np.take_along_axis(blocks, np.argpartition(along, blocks.shape[1] // 2), axis=1).ravel()
    return order, _Paths(np.ascontiguousarray(points[order]), costs[order], low, high, least)


@inlined
def _distance(
    low: Floats, high: Floats, box: int, targets: Floats, target: int, states: int, norm: int
) -> float:
    of_states = of_actions = 0.0
    for j in range(targets.shape[1]):
        gap = max(low[box, j] - targets[target, j], targets[target, j] - high[box, j], 0.0)
        if j < states:
            of_states = grow_norm(norm, of_states, gap)
        else:
            of_actions = grow_norm(norm, of_actions, gap)
    return close_norm(norm, of_states) + close_norm(norm, of_actions)


@kernel
def _extend(
    paths: _Paths,
    targets: Floats,
    states: int,
    norm: int,
    gain: float,
    costs: Floats,
    sources: Ints,
    stack: Ints,
) -> None:
    """Lower each target's cost to the least of path cost + gain · distance, by branch and bound."""
    first_leaf = len(paths.least) // 2
    for target in range(len(targets)):
        stack[0], top = 1, 1
        while top > 0:
            top -= 1
            node = stack[top]
            floor = paths.least[node] + gain * _distance(
                paths.low, paths.high, node, targets, target, states, norm
            )
            if floor > costs[target] or (floor == costs[target] and sources[target] >= 0):
                continue
            if node < first_leaf:
                left = _distance(paths.low, paths.high, 2 * node, targets, target, states, norm)
                right = _distance(paths.low, paths.high, 2 * node + 1, targets, target, states, norm)
                stack[top], stack[top + 1] = 2 * node + (left <= right), 2 * node + (left > right)
                top += 2
                continue
            for path in range((node - first_leaf) * _LEAF, (node - first_leaf + 1) * _LEAF):
                apart = _distance(paths.points, paths.points, path, targets, target, states, norm)
                if paths.costs[path] + gain * apart <= costs[target]:
                    costs[target], sources[target] = paths.costs[path] + gain * apart, path
