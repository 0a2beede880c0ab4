"""Looks for a table by step and cell: max-min dynamic programming, or max-max for an optimist.

Each round has finer grids, densest where the last round's table led. Once they hold every whole state and every
disturbance, the table is optimal.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.policies.rules import by_step
from verified_bounds.planning.searches.candidate import FIRST_WORK, THOROUGH_COST, Candidate
from verified_bounds.planning.searches.moves import Moves
from verified_bounds.planning.searches.point_sets import diverse, lattice, values_in
from verified_bounds.planning.searches.table_grid import Grid, Hull, Spacing
from verified_bounds.search.runs.worst_run import placed
from verified_bounds.search.trees import Mask

_BATCH = 200_000  # simulated steps held at once
_LARGEST_TABLE = 20_000_000  # nodes × choices at one step
_MOST_NODES = 1_000_000  # over all steps, so that the file stays within its limit
_MOST_NOISE = 256
_NOISE_SHARE = 0.15  # of the growth from round to round, as an exponent
_LEAST_GROWTH = 1.2
_FINE = 16  # nodes along a side
_TRIAL_RUNS = 192
_WITHIN_REACH = 10  # with no more whole states than this many for each node, go on until all are listed


class TableSearch:
    def __init__(self, moves: Moves, sign: int, seen: Collection[str]) -> None:
        self.moves, self.sign = moves, sign
        self._seen = np.array([name in seen for name in moves.names])
        self._random = np.random.default_rng(0)
        self._visited: list[Hull] = []
        self._spacing = Spacing(moves.names, moves.start.whole, self._seen)
        self._narrowing = False
        self._listed_noise = values_in(moves.noise) <= _MOST_NOISE
        self._finite = bool(self._seen.all() and moves.start.whole.all()) and self._listed_noise
        self._noise_count = self._first_noise_count()
        steps = moves.horizon * moves.count * self._noise_count
        self._nodes = max(
            2.0, float(np.clip(6 ** min(len(seen), 3), FIRST_WORK / steps, 25 * FIRST_WORK / steps))
        )

    def advance(self, growth: float) -> Candidate:
        moves, share = self.moves, 0.0 if self._listed_noise else _NOISE_SHARE
        if self._narrowing:  # then the same number of nodes already makes a finer grid
            growth = min(growth, _LEAST_GROWTH)
        self._nodes *= growth ** (1 - share)
        self._noise_count = min(self._noise_count * growth**share, _MOST_NOISE)
        noise = lattice(moves.noise, int(self._noise_count), self._random)
        most = max(2, min(_LARGEST_TABLE // moves.count, _MOST_NODES // moves.horizon))
        nodes = min(int(self._nodes), most)
        reaches, largest_gain = self._reach(noise, nodes if self._finite else min(nodes // 8 + 4, 32))
        states = max(math.prod(reach.widths + 1) for reach in reaches) if self._finite else math.inf
        regions = zip(reaches, reaches, strict=True) if states <= nodes else self._regions(reaches)
        grids = [self._spacing.grid(span, focus, nodes) for span, focus in regions]
        tables = self._solve(grids, noise, ruin=-min(10 * moves.horizon * (largest_gain or 1.0), 1e290))
        visited = self._visits(lambda step, states: grids[step].read(tables[step], states), len(grids))
        self._narrowing = bool((_mean_widths(visited) < _mean_widths(self._visited or reaches) / 1.3).any())
        self._visited = visited

        optimal = states <= nodes and all(map(Grid.lists, grids, reaches))
        cost = sum(math.prod(grid.shape) for grid in grids) * moves.count * len(noise) * moves.cost
        fine = nodes >= _FINE ** min(self._seen.sum(), 3) and states > _WITHIN_REACH * nodes
        rule = by_step([grid.rule(table) for grid, table in zip(grids, tables, strict=True)])
        return Candidate(rule, fine and cost >= THOROUGH_COST, optimal or nodes == most, optimal)

    def _first_noise_count(self) -> float:
        """Every value if there are few, and otherwise the corners. Rounding to whole states needs more."""
        box = self.moves.noise
        if self._listed_noise:
            return values_in(box)
        sides = int((box.inner_low < box.inner_high).sum())
        return 2.0 ** min(sides, 4) * (4 if self.moves.start.whole.any() else 1)

    def _reach(self, noise: Floats, count: int) -> tuple[list[Hull], float]:
        """By step, the hull of a cloud of states that all the choices spread. Also the largest gain seen."""
        moves, choices = self.moves, np.arange(self.moves.count)[:, np.newaxis]
        cloud = lattice(moves.start, count, self._random)
        hull, hulls, largest = Hull.of(placed(moves.start, np.array([[0.0], [1.0]]))), [], 0.0
        for step in range(moves.horizon):
            hulls.append(hull)
            parts = []
            for batch in self._batches(cloud, noise):
                found = moves.step(step, batch, noise, choices)
                largest = max(largest, np.abs(found.gains[np.isfinite(found.gains)]).max(initial=0.0))
                parts.append(_thinned(found.states[found.continues], count))
            cloud = np.concatenate(parts)
            if not len(cloud):
                break
            cloud = _thinned(cloud, count)
            hull = Hull.of(cloud)
        return hulls, largest

    def _batches(self, points: Floats, noise: Floats) -> list[Floats]:
        """With axes for the choices and the noise."""
        parts = min(len(points), 1 + len(points) * self.moves.count * len(noise) // _BATCH)
        return np.array_split(points[:, np.newaxis, np.newaxis], parts)

    def _regions(self, reaches: Sequence[Hull]) -> Iterator[tuple[Hull, Hull]]:
        """By step, what the grid spans and where it is dense.

        Along an unstable axis the reach is far too wide for any grid, so it keeps near the early states instead.
        """
        home = Hull.of(np.concatenate(reaches[: len(self.moves.names) + 2]))
        unstable = _runs_away(reaches, home)
        visited = [] if (unstable & _runs_away(self._visited, home)).any() else self._visited
        for step, reach in enumerate(reaches):
            focus = visited[step] if step < len(visited) else Hull(*np.where(unstable, home, reach))
            near = Hull.of(np.array([*home, *focus]))
            window = np.clip([near.low - near.widths / 2, near.high + near.widths / 2], *reach)
            yield Hull(*np.where(unstable, window, reach)), focus

    def _solve(self, grids: Sequence[Grid], noise: Floats, ruin: float) -> list[Ints]:
        """`ruin` is the worth of a run that breaks. It is finite, so that it can be interpolated."""
        moves, choices = self.moves, np.arange(self.moves.count)[:, np.newaxis]
        tables: list[Ints] = []
        values, losses = np.zeros(0), np.zeros(len(moves.names))
        for step in reversed(range(len(grids))):
            worth = []
            for batch in self._batches(grids[step].points(), noise):
                found = moves.step(step, batch, noise, choices)
                totals = found.gains
                if step + 1 < len(grids):
                    later = grids[step + 1].interpolate(values, found.states)
                    joined = np.where(later < ruin / 2, later, moves.join(totals, later))
                    totals = np.where(found.continues, joined, totals)
                worst = totals.min(axis=-1).clip(ruin, 1e290)
                worth.append(
                    worst if self.sign > 0 else np.where(worst < ruin / 2, worst, totals.max(axis=-1))
                )
            table, values = grids[step].decide(by_node := np.concatenate(worth))
            tables.append(table)
            losses += grids[step].losses(by_node)
        self._spacing.learn(losses)
        return tables[::-1]

    def _visits(self, policy: Callable[[int, Floats], Ints], steps: int) -> list[Hull]:
        """Where the policy's runs go: with noise held at a corner, jumping between corners, or anywhere."""
        moves, random = self.moves, self._random
        position = random.random((_TRIAL_RUNS, len(moves.names)))
        position[::2] = position[::2].round()
        states, runs = placed(moves.start, position), np.arange(_TRIAL_RUNS)
        held = random.integers(0, 2, (_TRIAL_RUNS, len(moves.noise.low)))
        hulls: list[Hull] = []
        while len(hulls) < steps and len(states):
            step, kind = len(hulls), runs[:, np.newaxis] % 3
            hulls.append(Hull.of(states))
            position = random.random(held[runs].shape)
            position = np.select([kind == 0, kind == 1], [held[runs], position.round()], position)
            found = moves.step(step, states, placed(moves.noise, position), policy(step, states))
            states, runs = found.states[found.continues], runs[found.continues]
        return hulls


def _runs_away(hulls: Sequence[Hull], home: Hull) -> Mask:
    """The axes along which states leave faster than any steady drift or acceleration would take them."""
    away = np.zeros(len(home.low), np.bool_)
    for step, hull in enumerate(hulls):
        away |= np.maximum(hull.high - home.high, home.low - hull.low) > (step + 2) ** 2 * home.widths
    return away & (home.widths > 0)


def _mean_widths(hulls: Sequence[Hull]) -> Floats:
    return np.mean([hull.widths for hull in hulls], axis=0)


def _thinned(points: Floats, count: int) -> Floats:
    """About `count` of them, with the same hull."""
    if len(points) <= 1:
        return points
    spread = diverse(points, np.zeros(len(points)), 2 * count)
    return points[np.unique([*spread, *points.argmin(axis=0), *points.argmax(axis=0)])]
