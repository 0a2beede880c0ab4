"""Best-first splitting of the start region, with a quadratic value function for each part."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.hints import QuadraticHints
from verified_bounds.proof.start_bounds import StartBounds, occupied, volumes
from verified_bounds.proof.tubes.propagation import TubeHints, plain_tube
from verified_bounds.search.quadratic.leaf_solver import Leaf, LeafSolver, Wanted
from verified_bounds.search.quadratic.operations import first_hints
from verified_bounds.search.quadratic.plane_solver import EFFORTS
from verified_bounds.search.quadratic.rounding import round_to_runs
from verified_bounds.search.quadratic.sides import WatchedSides
from verified_bounds.search.quadratic.watching import watching_hints
from verified_bounds.search.runs.worst_run import Choices, RunFinder, fitted
from verified_bounds.search.strategy import Aim, Proof, is_noisy
from verified_bounds.search.trees import middles, refined
from verified_bounds.search.tubes.sides import promise_of
from verified_bounds.search.tubes.tuning import Tuner

_MOST_STATES = 24
_MOST_BYTES = 4e7  # of multipliers and planes
_TRIALS = 40  # of tubes, to tune slopes
_HOPELESS = 300.0  # times the worst run: no multipliers make up for such a tube
_WORTH_IT = 0.8  # of the gap that was left
_FEW_LEAVES = 6
_WILD_ROUNDS = 4
_WILD = 8.0  # a tube that falls this many times as short as a single start's is split unsolved


def suits_quadratics(objective: Objective) -> bool:
    """Without disturbances, splitting alone makes tubes exact."""
    return (
        is_noisy(objective) and objective.system.chance is None and len(objective.start.low) <= _MOST_STATES
    )


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _shared(hints: TubeHints | QuadraticHints) -> dict[str, Any]:
    return {name: getattr(hints, name) for name in ("order", "named", "slopes", "monotone", "overhang")}


def _key(low: Floats, high: Floats) -> bytes:
    return low.tobytes() + high.tobytes()


class QuadraticSearch:
    seconds_per_step = 1e-3
    _solver: LeafSolver  # once there are hints

    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        self.ceiling = INF  # what it proves from a single start
        self._first_order = 8 * len(objective.start.low) + 24 * len(objective.noise.low)
        self._tube = plain_tube(self._first_order, 1)
        self._hints: QuadraticHints | None = None
        self._leaves: dict[bytes, Leaf] = {}
        self._efforts_left = len(EFFORTS) - 1
        self._sides = WatchedSides(finder)
        self._probed: Choices | None = None
        self._single_tube, self._leaves_at_probe = -INF, 8
        self._hardest: Floats | None = None  # the start that sets the ceiling
        self._may_watch = False

    def advance(self, aim: Aim) -> Proof | None:
        # The blocks are small. On a busy machine BLAS's threads wait for each other, and take ten times as long.
        with _libraries().limit(limits=1, user_api="blas"):
            return self._advance(aim)

    def _advance(self, aim: Aim) -> Proof | None:
        if self.finder.best is None:
            self.finder.sample()
            self.finder.polish()
        if (run := self.finder.best) is None:
            return None
        if self._hints is None:
            self._begin_with_tuning(run)
        # Splitting comes first while it is cheap, and has more to gain than is left beyond the ceiling.
        is_near = aim.proved > 1.5 * self.ceiling - 0.5 * run.total
        is_due = is_near or len(self._leaves) >= _FEW_LEAVES * 4**self._solver.effort
        if is_due and self._leaves and self._try_more_effort(run, aim):
            return self._solve(aim)
        self._probe(run, aim)
        if is_due or not self._leaves:
            self._try_watching(run, aim)
        if self.ceiling <= aim.proved and (aim.known is None or self.ceiling < aim.target):
            return None
        aim = aim.below(self.ceiling, run.total)
        if self._leaves and not self._refine(aim):
            return None
        proof = self._solve(aim)
        # Until the tubes hold together, a round costs next to nothing and shows nothing.
        for _ in range(_WILD_ROUNDS):
            if any(leaf.bytes for leaf in self._leaves.values()) or not self._refine(aim):
                break
            proof = self._solve(aim)
        return proof

    def _begin_with_tuning(self, run: Choices) -> None:
        hints = first_hints(self.objective, self._tube.order, ())
        tuner = Tuner(self.finder, hints.named)
        plain = tuner.without_forks(replace(self._tube, named=hints.named))
        tuned = tuner.tuned(plain, run.start, run.start, run.total, _TRIALS, 1.02, 1.1)
        self._tube = tuned.hints
        self._begin(replace(hints, **_shared(self._tube)))
        if tuned.is_wild and run.total - tuned.lowest > _HOPELESS * abs(run.total):
            self._probed, self.ceiling = run, -INF

    def _try_watching(self, run: Choices, aim: Aim) -> None:
        """Go over to watched values, if the hardest single start shows that they pay."""
        if not self._may_watch or self.ceiling >= aim.target:
            return
        start, self._may_watch = run.start if self._hardest is None else self._hardest, False
        if not (hints := watching_hints(self.finder, self._first_order)).watched:
            return
        leaf = LeafSolver(self.objective, hints).solve(start, start, Wanted(run.total, self._precision(aim)))
        if run.total - leaf.bound < _WORTH_IT * (run.total - self.ceiling):
            self._begin(hints)
            self._leaves, self.ceiling, self._single_tube = {}, leaf.bound, leaf.tube

    def _try_more_effort(self, run: Choices, aim: Aim) -> bool:
        """Spend more on the planes, if the worst leaf shows that it pays. False if there is nothing to try."""
        key, worst = min(self._leaves.items(), key=lambda item: item[1].bound)
        can_try = self._solver.hints.watched and self._efforts_left and worst.effort == self._solver.effort
        if not (can_try and -INF < worst.bound < aim.target):
            return False
        solver = LeafSolver(self.objective, self._solver.hints, self._solver.effort + 1)
        low, high = np.frombuffer(key).reshape(2, -1).copy()
        leaf = solver.solve(low, high, Wanted(run.total, self._precision(aim)))
        self._leaves[key] = leaf if leaf.bound > worst.bound else worst
        if run.total - leaf.bound < _WORTH_IT * (run.total - worst.bound):
            self._solver, self._probed, self.ceiling = solver, None, INF
            self._efforts_left -= 1
        else:
            self._efforts_left = 0
        return True

    def resume(self, hints: Hints) -> Proof | None:
        if not isinstance(hints, QuadraticHints):
            return None
        self._tube = replace(self._tube, **_shared(hints))
        self._begin(hints)
        nodes, low, high = occupied(hints.partition, self.objective.start)
        saved = [(hints.multipliers.get(node), hints.planes.get(node)) for node in nodes.tolist()]
        return self._proof(
            in_parallel(lambda i: self._solver.proved(low[i], high[i], *saved[i]), range(len(nodes)))
        )

    def _begin(self, hints: QuadraticHints) -> None:
        self._hints, self._solver = hints, LeafSolver(self.objective, hints)
        self._may_watch = not hints.watched

    def _precision(self, aim: Aim) -> float:
        total = self.finder.best.total if self.finder.best else 0.0
        return max(0.1 * min(abs(total - aim.target), 0.1 * abs(total)), 1e-6 * abs(total), 1e-300)

    def _probe(self, run: Choices, aim: Aim) -> None:
        """Single starts show what splitting can gain at most, and where to look for a worse run."""
        assert self._hints is not None
        precision, before, starts = self._precision(aim), self._probed, []
        if before is None or (before.total - run.total > precision and (run.start != before.start).any()):
            self._probed, starts = run, [run.start]
        if len(self._leaves) >= 2 * self._leaves_at_probe:
            self._leaves_at_probe = len(self._leaves)
            _, low, high = occupied(self._hints.partition, self.objective.start)
            worst = np.argmin([leaf.bound for leaf in self._leaves.values()])
            starts.append(fitted(self.objective.start, low[worst] / 2 + high[worst] / 2))
        for start in starts:
            leaf = self._solver.solve(start, start, Wanted(run.total, precision, relaxed=True))
            self._single_tube = leaf.tube if before is None else min(self._single_tube, leaf.tube)
            if leaf.tube < INF and leaf.bound < self.ceiling:
                self.ceiling, self._hardest = leaf.bound, start
            if leaf.relaxed:
                round_to_runs(self.finder, start, start, *leaf.relaxed)

    def _solve(self, aim: Aim) -> Proof:
        assert self._hints is not None and self.finder.best is not None
        _, low, high = occupied(self._hints.partition, self.objective.start)
        total, precision = self.finder.best.total, self._precision(aim)
        wild = total - _WILD * (total - self._single_tube) - abs(total)
        leaves = [self._leaves.get(_key(*box)) for box in zip(low, high, strict=True)]
        new = [i for i, leaf in enumerate(leaves) if leaf is None]
        wanted = Wanted(aim.target, precision, wild, relaxed=len(leaves) == len(new) == 1)
        solved = dict(
            zip(new, in_parallel(lambda i: self._solver.solve(low[i], high[i], wanted), new), strict=True)
        )
        if wanted.relaxed and (relaxed := solved[0].relaxed):
            round_to_runs(self.finder, low[0], high[0], *relaxed)
        return self._proof([leaf or solved[i]._replace(relaxed=None) for i, leaf in enumerate(leaves)])

    def _proof(self, leaves: list[Leaf]) -> Proof:
        assert self._hints is not None
        partition, start = self._hints.partition, self.objective.start
        nodes, low, high = occupied(partition, start)
        self._leaves = {_key(*box): leaf for *box, leaf in zip(low, high, leaves, strict=True)}
        values = np.full(len(partition), INF)
        values[nodes] = [leaf.bound for leaf in leaves]
        worst = np.argsort(values[nodes], kind="stable")[:8]
        self.finder.sample_boxes(low[worst], high[worst])
        pairs = list(zip(nodes.tolist(), leaves, strict=True))
        multipliers = {node: leaf.multipliers for node, leaf in pairs if leaf.multipliers is not None}
        planes = {node: leaf.planes for node, leaf in pairs if leaf.planes is not None}
        hints = replace(self._hints, multipliers=multipliers, planes=planes)
        return Proof(hints, StartBounds(start, partition, partition.least_below(values)))

    def _refine(self, aim: Aim) -> bool:
        """Split the worst leaves; or forget those that had less effort, so that they are solved again."""
        assert self._hints is not None
        start, leaves = self.objective.start, list(self._leaves.values())
        nodes, low, high = occupied(self._hints.partition, start)
        bounds = np.array([leaf.bound for leaf in leaves])
        shortfall, splittable = (
            aim.shortfall(bounds, low, high, self.finder),
            middles(low, high, start.whole)[1],
        )
        failing = np.flatnonzero((shortfall > 0) & splittable.any(axis=1))
        stored = sum(leaf.bytes for leaf in leaves)
        if not len(failing) or stored > _MOST_BYTES:
            return False
        size = volumes(start, low[failing], high[failing])
        order = np.lexsort((-size, -shortfall[failing]) if aim.everywhere else (-bounds[failing], -size))
        unsolved = sum(not leaves[i].bytes for i in failing)
        chosen = np.sort(failing[order[: max(2, min(len(leaves) // 3, 6), unsolved)]])
        if stale := [i for i in chosen if leaves[i].effort < self._solver.effort]:
            for i in stale:
                del self._leaves[_key(low[i], high[i])]
            return True
        gains = self._gains([leaves[i] for i in chosen], low[chosen], high[chosen], shortfall[chosen])
        halvings: Ints = np.eye(low.shape[1], dtype=np.int64)[
            np.where(splittable[chosen], gains, -1).argmax(axis=1)
        ]
        partition, _ = refined(
            self._hints.partition, None, nodes[chosen], low[chosen], high[chosen], start.whole, halvings
        )
        self._hints = replace(self._hints, partition=partition)
        return True

    def _gains(self, leaves: list[Leaf], low: Floats, high: Floats, shortfall: Floats) -> Floats:
        """[box, side]: its hedge, and its share of the rest of the shortfall, which is put down to blur."""
        if self._solver.hints.watched:
            promise = self._sides.promise(
                self._solver.hints, low, high, int(shortfall.argmax()), len(self._leaves)
            )
        else:
            promise = promise_of(
                self._tube, self.objective, low, high, self._tube.follow(self.objective, low, high)
            )
        hedges = np.array([np.zeros(low.shape[1]) if leaf.hedges is None else leaf.hedges for leaf in leaves])
        hedges = np.minimum(hedges / np.minimum(shortfall, 1e300)[:, np.newaxis], 1e300)
        rest = np.maximum(1 - hedges.sum(axis=1, keepdims=True), 0.2)
        return np.nan_to_num(hedges + rest * promise / promise.sum(axis=1, keepdims=True))
