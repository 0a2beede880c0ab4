"""Where a function is compared with its trace: along runs, at logged rows, around those, and beside forks."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.graph import COMPARISONS
from verified_bounds.model.problem import STEP, Problem, next_of
from verified_bounds.model.whole import WholeNodes
from verified_bounds.readers.python.agreement.rough_runs import Inputs, Runs

_ON_RUNS, _LOGGED, _AROUND = 80, 20, 80
_MOST_FORKS = 64  # in one round
_TRIES = 4  # for each fork
_ROUNDS = 4  # each reaches forks that lie behind those of the last
_NODES_IN_ALL_ROUNDS = 8000
_MOST_VALUES = 4_000_000  # held at once in the search for forks
_STRIDES = np.sort(np.outer([-1, 1], np.logspace(-2, 16, 16)).ravel())[:, np.newaxis]
_ZOOMS, _SECTIONS = 7, 32
# From a fork, as a share of the variable's size.
_BESIDE = np.array([0, -1e-7, 1e-7, -1e-2, 1e-2])[:, np.newaxis]

Mask = NDArray[np.bool_]


def _count(points: Inputs) -> int:
    return len(points[STEP])


def _joined(*parts: Inputs) -> Inputs:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _taken(points: Inputs, which: Ints | Mask) -> Inputs:
    return {name: values[which] for name, values in points.items()}


class Points:
    def __init__(self, problem: Problem, whole: WholeNodes) -> None:
        self._problem, self._graph, self._whole = problem, problem.graph, whole.inputs
        self._random = random = np.random.default_rng(0)
        self._constants = Samples(problem.graph, {}, 1)
        runs = Runs(problem, self._whole, random).steps()
        visited = {name: np.where(np.isfinite(x), x, np.nan_to_num(x[0])).ravel() for name, x in runs.items()}
        starts = np.arange(runs[STEP].shape[1])
        later = random.permutation(np.arange(len(starts), _count(visited)))[: _ON_RUNS - len(starts)]
        visited = _taken(visited, np.concatenate([starts, later]))
        visited = _joined(visited, self._logged(visited))
        self._size = {
            name: float(np.median(abs(x[x != 0]))) if x.any() else 1.0 for name, x in visited.items()
        }
        self._common = _joined(visited, self._scattered(visited))

    def for_formulas(self, roots: Iterable[int]) -> Samples:
        """The common points, and points on both sides of each fork in the formulas."""
        roots = list(roots)
        order = self._graph.ancestors(roots)
        forks = [node for node in order if self._graph[node].op in (*COMPARISONS, Op.MIN, Op.MAX, Op.ABS)]
        most = np.clip(
            _MOST_VALUES // (len(self._graph.ancestors(forks)) * _TRIES * _SECTIONS + 1), 1, _MOST_FORKS
        )
        points, tried = self._common, set[int]()
        for _ in range(np.clip(_NODES_IN_ALL_ROUNDS // (len(order) + 1), 1, _ROUNDS)):
            samples = self._samples(points)
            samples.work_out(order)
            used = self._where_used(samples, roots, order)
            reached = [fork for fork in forks if fork not in tried and used[fork].any()]
            # Those that no point has crossed come first.
            reached.sort(key=lambda fork: len(set(np.sign(self._margin(samples, fork))[used[fork]])))
            if not (chosen := {fork: used[fork] for fork in reached[:most]}):
                return samples
            tried.update(chosen)
            points = _joined(points, self._beside(points, chosen))
        return self._samples(points)

    def _samples(self, points: Inputs) -> Samples:
        return Samples(self._graph, points, _count(points))

    def _logged(self, visited: Inputs) -> Inputs:
        log = self._problem.log
        points = _taken(visited, self._random.integers(_count(visited), size=_LOGGED if log else 0))
        if log:
            rows = self._random.integers(len(log), size=_LOGGED)
            points |= {name: log.columns[name][0][rows] for name in log.values if name in points}
        return self._allowed(points)

    def _scattered(self, visited: Inputs) -> Inputs:
        """At many scales, since the runs are few and may have been cut short."""
        random, problem = self._random, self._problem
        points = _taken(visited, random.integers(_count(visited), size=_AROUND))
        states = [state.name for state in problem.states]
        drawn = [name for name in problem.laws if name not in states]  # runs miss their far tails
        for name in (*states, *map(next_of, states), *problem.actions, *drawn):
            offsets = random.normal(size=_AROUND) * 10 ** random.uniform(-2, 2, _AROUND) * self._size[name]
            points[name] = points[name] + offsets * (random.random(_AROUND) < 0.75)
        points[STEP] = random.integers(problem.horizon, size=_AROUND).astype(float)
        return self._allowed(points)

    def _allowed(self, points: Inputs) -> Inputs:
        """States and actions may lie anywhere, but nothing else leaves its range."""
        points = {name: np.round(x) if name in self._whole else x for name, x in points.items()}
        points[STEP] = np.clip(points[STEP], 0, self._problem.horizon - 1)
        for variable in (*self._problem.parameters, *self._problem.disturbances):
            x = points[variable.name]
            low, high, *values = (
                self._constants[n][0] for n in (variable.low, variable.high, *variable.values)
            )
            if values:
                x = np.array(values)[abs(np.subtract.outer(x, values)).argmin(axis=1)]
            points[variable.name] = np.clip(
                x, *((np.ceil(low), np.floor(high)) if variable.whole else (low, high))
            )
        return points

    def _where_used(self, samples: Samples, roots: list[int], order: list[int]) -> dict[int, Mask]:
        """For each node, the points at which it lies on the branch that is taken."""
        used = dict.fromkeys(order, np.zeros(samples.count, dtype=bool))
        used |= dict.fromkeys(roots, np.ones(samples.count, dtype=bool))
        for node in reversed(order):
            op, operands, _ = self._graph[node]
            for k, operand in enumerate(operands):
                here = used[node] & (samples[operands[0]] == 2 - k) if op is Op.SELECT and k else used[node]
                used[operand] = used[operand] | here
        return used

    def _margin(self, samples: Samples, fork: int) -> Floats:
        first, *rest = self._graph[fork].operands
        with np.errstate(all="ignore"):
            return samples[first] - samples[rest[0]] if rest else samples[first]

    def _beside(self, points: Inputs, forks: dict[int, Mask]) -> Inputs:
        """Moves one input of a point that reaches a fork until the fork's two sides meet."""
        of, starts, moved = np.repeat(list(forks), _TRIES), [], []
        for fork, used in forks.items():
            starts += self._random.choice(np.flatnonzero(used), _TRIES).tolist()
            moved += np.resize(
                self._random.permutation(sorted(self._graph.reads(fork)) or [STEP]), _TRIES
            ).tolist()
        base, names, order = _taken(points, np.array(starts)), np.array(moved), self._graph.ancestors(forks)

        def at(x: Floats) -> Inputs:
            """Each column of x is one try."""
            return {name: np.where(names == name, x, values).ravel() for name, values in base.items()}

        def margins(x: Floats) -> Floats:
            samples, found = self._samples(at(x)), np.zeros(x.shape)
            samples.work_out(order)
            for fork in forks:
                found[:, of == fork] = self._margin(samples, fork).reshape(x.shape)[:, of == fork]
            return found

        size = np.array([self._size[name] for name in moved])
        with np.errstate(all="ignore"):
            x, found = _zeros(margins, np.array([base[name][k] for k, name in enumerate(moved)]), size)
            kept = found & (np.cumsum(found.reshape(-1, _TRIES), axis=1).ravel() <= 2)
            unit = np.where(abs(x) < 1e-9 * size, size, abs(x))
            sides = x + _BESIDE * unit + np.sign(_BESIDE) * np.isin(names, list(self._whole))
        return self._allowed(_taken(at(sides), np.tile(kept, len(sides))))


def _zeros(function: Callable[[Floats], Floats], start: Floats, size: Floats) -> tuple[Floats, Mask]:
    """Scans far to both sides, and closes in on a change of sign, or else on the least size. Tells if it found one."""
    grid, tries = start + _STRIDES * size, np.arange(len(start))
    for _ in range(_ZOOMS):
        values = function(grid)
        crosses = np.sign(values[:-1]) * np.sign(values[1:]) <= 0
        found = crosses.any(axis=0)
        nearest = np.where(crosses, abs(grid[:-1] + grid[1:] - 2 * start), np.inf).argmin(axis=0)
        least = np.nan_to_num(abs(values), nan=np.inf)[1:-1].argmin(axis=0)
        first, last = np.where(found, nearest, least), np.where(found, nearest + 1, least + 2)
        low, high, below, above = (array[k, tries] for array in (grid, values) for k in (first, last))
        grid = low + (high - low) * np.linspace(0, 1, _SECTIONS + 1)[:, np.newaxis]
    x = low + (high - low) * np.nan_to_num(below / (below - above))
    return x, found & np.isfinite(x)
