"""A lower bound on each drawn run, over all that is only a range: by intervals, or by a tube."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import INF, LARGEST
from verified_bounds.claims.random_system import RandomSystem
from verified_bounds.model.evaluation.boxes import BoxEvaluator
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.proof.laws.tickets import Drawer
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.proof.watch import Watch
from verified_bounds.step.hints import StepHints

_MOST_RUNS, _MOST_DRAWS = 8192, 2**21  # that are held at once
_DRAW_SECONDS, _NODE_SECONDS, _CALL_SECONDS = 2e-8, 2.5e-9, 6e-5
_WEIGHT, _TOTAL = "#weight", "#total"


@dataclass(frozen=True, eq=False)
class Enclosing:
    """How runs are drawn and bounded. While a start box's bound is below `target`, it gets the next of `tubes`, and
    after the last it is halved along the next of `splits`."""

    seed: int
    edges: Mapping[str, Floats] = field(default_factory=dict)  # for each named law
    tubes: tuple[TubeHints | None, ...] = (None,)  # None stands for plain intervals
    splits: tuple[int, ...] = ()
    target: float = LARGEST


class Sampler:
    def __init__(
        self, problem: Problem, random: RandomSystem, sign: int, watch: Watch | None, hints: StepHints | None = None
    ) -> None:  # fmt: skip
        self.random, self.objective = random, Objective(problem, random.system, sign, watch, hints)
        self.marginals = {name: marginal for draw in random.draws for name, marginal in draw.items()}
        draws = random.system.horizon * max(len(random.system.disturbances), 1)
        self.batch = min(max(_MOST_DRAWS // draws, 4), _MOST_RUNS) // 4 * 4
        self.spread: Callable[[Sampler, Enclosing, range], Floats] | None = None  # see cluster/sample_jobs.py
        self._drawers: tuple[Mapping[str, Floats], Drawer, Drawer] | None = None

    def draw(self, enclosing: Enclosing, runs: range) -> tuple[Floats, Floats]:
        """The starts as [run, state, end], and the disturbances as [run, step, disturbance, end]."""
        (_, starts, steps), horizon = self._drawers_for(enclosing.edges), self.objective.horizon
        noise = steps.ends(enclosing.seed, runs, horizon)
        self.objective.watch.charge(_DRAW_SECONDS * noise.size / 2)
        return starts.ends(enclosing.seed, runs, 1)[:, 0], noise

    def bounds(self, enclosing: Enclosing, runs: range) -> Floats:
        return (
            self.bounds_here(enclosing, runs) if self.spread is None else self.spread(self, enclosing, runs)
        )

    def bounds_here(self, enclosing: Enclosing, runs: range) -> Floats:
        def run(first: int) -> Floats:
            return self.bounds_of(
                enclosing, *self.draw(enclosing, range(first, min(first + self.batch, runs.stop)))
            )

        self._drawers_for(enclosing.edges)
        firsts = runs[:: self.batch]
        return np.concatenate(
            [np.empty(0), *(map(run, firsts) if any(enclosing.tubes) else in_parallel(run, firsts))]
        )

    def bounds_of(self, enclosing: Enclosing, starts: Floats, noise: Floats) -> Floats:
        found, run = np.full(len(starts), INF), np.arange(len(starts))
        proved = np.full(len(starts), -INF)
        for tube in enclosing.tubes:
            own = np.flatnonzero(proved < enclosing.target)
            proved[own] = np.maximum(proved[own], self._enclosed(tube, starts[own], noise, own))
        for axis in enclosing.splits:
            (low, high), whole = starts[:, axis].T, self.objective.start.whole[axis]
            is_split = (proved < enclosing.target) & (low < high) & (high - low < INF)
            np.minimum.at(found, run[~is_split], proved[~is_split])
            middle, rows = (
                np.clip(low / 2 + high / 2, low, high)[is_split],
                np.tile(np.flatnonzero(is_split), 2),
            )
            self.objective.watch.require_room(len(rows) * (starts[:1].nbytes + 100))
            starts, run, middle = starts[rows], run[rows], np.floor(middle) if whole else middle
            starts[: len(middle), axis, 1] = middle
            starts[len(middle) :, axis, 0] = middle + whole * (np.abs(middle) < 2.0**53)
            proved = np.maximum(proved[rows], self._enclosed(enclosing.tubes[-1], starts, noise, run))
        np.minimum.at(found, run, proved)
        return np.where(found < INF, found, -INF)

    def _enclosed(self, tube: TubeHints | None, starts: Floats, noise: Floats, run: Ints) -> Floats:
        found = np.empty(len(run))
        for first in range(0, len(run), self.batch):
            rows = slice(first, first + self.batch)
            low, high = starts[rows, :, 0].copy(), starts[rows, :, 1].copy()
            own = noise if np.array_equal(run[rows], np.arange(len(noise))) else noise[run[rows]]
            if tube is None:
                found[rows] = self._by_intervals(low, high, own)
            else:
                found[rows] = tube.follow_here(self.objective, low, high, noise=own).lowest
        return found

    def _by_intervals(self, low: Floats, high: Floats, noise: Floats) -> Floats:
        objective, (evaluate, nodes) = self.objective, self._intervals
        system, count = objective.system, len(low)
        names = [*(state.name for state in system.states), _TOTAL]
        low, high = (np.vstack([end.T, np.zeros(count)]) for end in (low, high))
        lowest, is_running = np.full(count, INF), np.ones(count, np.bool_)
        noise = np.ascontiguousarray(noise.transpose(1, 2, 3, 0))
        may_end = system.graph.value(system.terminal) != 0
        for step, weight in enumerate(objective.weights):
            objective.watch.check()
            inputs = {v.name: tuple(ends) for v, ends in zip(system.disturbances, noise[step], strict=True)}
            inputs |= {
                STEP: (step, step),
                _WEIGHT: tuple(weight),
                **dict(zip(names, zip(low, high, strict=True), strict=True)),
            }
            low, high, undefined = evaluate(inputs)
            is_last = step == system.horizon - 1
            if is_last or may_end or undefined.any():
                ends, goes_on = is_last | (high[-1] > 0), (low[-1] <= 0) & (not is_last)
                is_lost = undefined[-2] | (undefined[-1] & (not is_last)) | (goes_on & undefined.any(axis=0))
                lowest = np.where(is_running & ends, np.minimum(lowest, low[-2]), lowest)
                lowest[is_running & is_lost] = -INF
                is_running &= goes_on & ~is_lost
                low[:, ~is_running] = high[:, ~is_running] = 0.0
                if not is_running.any():
                    break
            low, high = low[:-1], high[:-1]
        objective.watch.charge((step + 1) * (_CALL_SECONDS + _NODE_SECONDS * nodes * count))
        return lowest

    @cached_property
    def _intervals(self) -> tuple[BoxEvaluator, int]:
        """Gives the next states, the total and `terminal`. With its size."""
        system, graph = self.objective.system, self.objective.system.graph
        paid = self.objective.reward
        paid = paid if system.discount == 1 else graph.add(Op.MUL, graph.variable(_WEIGHT), paid)
        outputs = [*system.next, graph.add(Op.ADD, graph.variable(_TOTAL), paid), system.terminal]
        return BoxEvaluator(graph, outputs), len(graph.ancestors(outputs))

    @cached_property
    def takes_intervals(self) -> bool:
        system = self.objective.system
        nodes = system.graph.ancestors([*system.next, system.reward, system.terminal])
        return not any(system.graph[node].op in (Op.NETWORK, Op.ENVELOPE, Op.FLOW) for node in nodes)

    def _drawers_for(self, edges: Mapping[str, Floats]) -> tuple[Mapping[str, Floats], Drawer, Drawer]:
        if self._drawers is None or self._drawers[0] is not edges:
            system, objective = self.random.system, self.objective
            starts, steps = (
                Drawer(system.graph, variables, box, self.random.draws_of(variables), edges)
                for variables, box in (
                    (system.states, objective.start),
                    (system.disturbances, objective.noise),
                )
            )
            self._drawers = edges, starts, steps
            _ = self.takes_intervals and self._intervals  # the graph must not grow in two threads at once
        return self._drawers
