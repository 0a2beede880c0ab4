"""Pursues one claim: gives time to whichever strategy is closing the gap, and decides when to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.rounding import float_up
from verified_bounds.proof.claims import Claim, Scope, combined
from verified_bounds.proof.landscape import Landscape, volumes
from verified_bounds.proof.objective import Objective
from verified_bounds.search.budget import Budget
from verified_bounds.search.runs import RunFinder
from verified_bounds.search.strategy import Aim, Proof, Strategy
from verified_bounds.search.witness import Witnesses

Strategies = Callable[
    [Objective, RunFinder], list[tuple[Strategy, float]]
]  # each with its first share of time

_RUNNER_UP = 0.12  # the time given to a strategy that looks worse, relative to the favourite's
_BEYOND_FORESIGHT = math.log(1e7)
_QUICK = 0.004  # seconds that any round may be taken to cost


@dataclass(eq=False)
class _Entry:
    strategy: Strategy
    prior: float
    seconds: float = 0.0
    last_round: float = 0.0
    proof: Proof | None = None  # with the best bound
    widest: Proof | None = None  # with the best share
    share: float = 0.0
    history: list[tuple[float, float, float]] = field(default_factory=list)  # seconds, bound, share
    exhausted: bool = False


class Pursuit:
    def __init__(
        self, scope: Scope, objective: Objective, strategies: Strategies, budget: Budget, gap: float,
        threshold: Fraction | None = None,
    ) -> None:  # fmt: skip
        self.scope, self.objective, self.budget, self.gap, self.threshold = (
            scope,
            objective,
            budget,
            gap,
            threshold,
        )
        self.finder = RunFinder(objective)
        self.witnesses = Witnesses(self.finder)
        self.entries = [_Entry(*pair) for pair in strategies(objective, self.finder)]
        self.landscape = Landscape.flat(objective.start, -math.inf)
        self.claim = Claim(scope, (), threshold=threshold, share=None if threshold is None else Fraction(0))
        self.stopped: str | None = None
        self.seconds = 0.0
        self.history: list[tuple[float, float, float]] = []  # seconds of the whole search, bound, worst run
        self._spent: list[float] = []  # our own seconds at each point of the history
        self._sampling = 0.0
        self._truly_failing = 0.0  # the estimated share of starts that no proof could cover

    @property
    def goal(self) -> float | None:
        return None if self.threshold is None else float_up(self.objective.sign * self.threshold)

    def refuted(self) -> bool:
        if self.threshold is None or self.finder.best is None or self.finder.best.total >= (self.goal or 0.0):
            return False
        witness = self.witnesses.best()
        return (
            witness is not None and witness.confirmed and witness.high < self.objective.sign * self.threshold
        )

    def advance(self) -> None:
        began = self.budget.elapsed()
        try:
            if self._sampling <= 0.05 * self.seconds:
                self.finder.sample()
                self.finder.polish()
                self._sampling += self.budget.elapsed() - began
            if not self.scope.mean:
                self.witnesses.refuse_broken()
            self._run(self._next_entry())
            self.finder.polish()
        finally:
            self.seconds += self.budget.elapsed() - began
        run = self.finder.best
        self.history.append(
            (self.budget.elapsed(), self.landscape.bound, math.inf if run is None else run.total)
        )
        self._spent.append(self.seconds)
        self.stopped = self._reason_to_stop()

    def _run(self, entry: _Entry) -> None:
        began = self.budget.elapsed()
        proof = entry.strategy.advance(self._aim())
        entry.last_round = self.budget.elapsed() - began
        entry.seconds += entry.last_round
        if proof is None:
            entry.exhausted = True
            return
        if entry.proof is None or proof.landscape.bound >= entry.proof.landscape.bound:
            entry.proof = proof
        if self.threshold is not None:
            share = proof.landscape.share(self.objective.sign * self.threshold)
            if share >= entry.share:
                entry.widest, entry.share = proof, share
        entry.history.append((entry.seconds, entry.proof.landscape.bound, entry.share))
        self._assemble()

    def _assemble(self) -> None:
        """The fewest proofs that give the best bound and, for a threshold that is not met, the best share."""
        proofs = [max((e.proof for e in self.entries if e.proof), key=lambda proof: proof.landscape.bound)]
        if self.threshold is not None and proofs[0].landscape.bound < (self.goal or 0.0):
            ranked = sorted(self.entries, key=lambda entry: -entry.share)
            candidates = [e.widest for e in ranked if e.widest and e.share > 0]
            orders = [candidates[i:] + candidates[:i] for i in range(len(candidates))] + [candidates[:1]]
            if candidates:
                chosen = max(reversed(orders), key=self._share_of)
                if (
                    combined(self.objective, [proof.landscape for proof in chosen]).bound
                    < proofs[0].landscape.bound
                ):
                    chosen = chosen + proofs
                proofs = chosen
        self.landscape = combined(self.objective, [proof.landscape for proof in proofs])
        self.claim = replace(self.claim, proofs=tuple(p.hints for p in proofs)).established_by(self.landscape)

    def _share_of(self, proofs: list[Proof]) -> float:
        return combined(self.objective, [proof.landscape for proof in proofs]).share(
            Fraction(self.goal or 0.0)
        )

    def _aim(self) -> Aim:
        if self.goal is not None:
            # With no counterexample in sight, the least bound leads to one; but give the share its turn too.
            return Aim(self.goal, not self.refuted() and len(self.history) % 2 == 0, self.landscape)
        if self.scope.mean or self.finder.best is None:
            return Aim(math.inf, True, None)
        return Aim(self.finder.best.total - 0.98 * self._tolerance(), True, None)

    def _tolerance(self) -> float:
        return self.gap * self.witnesses.scale()

    def _distance(self, bound: float, share: float) -> float:
        """From where we want to be: about 1 when there, and infinite when there is no telling."""
        if self.goal is not None and (share > 0 or self.refuted()):
            return max((1 - share - self._truly_failing) / (self.gap / 10 or 1e-12), 1e-3)
        if self.finder.best is None or self.scope.mean:
            return (self.landscape.bound - bound) / (abs(self.landscape.bound) * 0.01 + 1e-300) + 1
        total = self.finder.best.total
        if self.goal is not None:
            return 1e4 * (
                2 + max(self.goal - bound, 0.0) / (abs(total - self.goal) + self._tolerance() + 1e-300)
            )
        return max(total - bound, 1e-300) / (self._tolerance() or 1e-300)

    def _outlook(self, entry: _Entry) -> float:
        """The logarithm of the time that it needs, if its distance keeps falling as a power of the time."""
        if len(entry.history) < 2:
            return math.inf
        seconds, *now = entry.history[-1]
        before, *then = next((p for p in reversed(entry.history) if p[0] < seconds / 3), entry.history[0])
        distance, earlier = math.log(self._distance(*now)), math.log(self._distance(*then))
        rate = (earlier - distance) / math.log((seconds + 2 * _QUICK) / (before + _QUICK))
        if not math.isfinite(distance) or not rate > 0.01:
            return math.inf
        needed = math.log(seconds + _QUICK) + max(distance, 0.0) / min(rate, 2.0)
        return needed if needed < _BEYOND_FORESIGHT else math.inf

    def _next_entry(self) -> _Entry:
        active = [entry for entry in self.entries if not entry.exhausted]
        outlooks = [self._outlook(entry) - 3 * math.log(entry.prior) for entry in active]

        def cost(pair: tuple[_Entry, float]) -> float:
            entry, outlook = pair
            weight = 1.0 if outlook == min(outlooks) else _RUNNER_UP
            # One that has had its turn and is getting nowhere yields to any that is untried.
            if outlook == math.inf and entry.seconds > 0.1 and self._has_converged(entry):
                weight = _RUNNER_UP / 2
            return (entry.seconds + entry.last_round + _QUICK) / (weight * entry.prior)

        return min(zip(active, outlooks, strict=True), key=cost)[0]

    def _has_converged(self, entry: _Entry) -> bool:
        """A bound that creeps has converged; one that stands quite still may be on a plateau before a jump."""
        bounds = [bound for _, bound, _ in entry.history[-3:]]
        return self.goal is None and len(set(bounds)) > 1

    def _reason_to_stop(self) -> str | None:
        bound, run = self.landscape.bound, self.finder.best
        if self.goal is not None:
            if bound >= self.goal or (self.refuted() and self._undecided_share() <= self.gap / 10):
                return "settled"
        elif self.scope.mean:
            if self._gain_since(self.seconds / 3, 3) <= self.gap * abs(bound) / 2 < math.inf:
                return "gap"
        elif run is not None and self.claim.bound is not None:
            claimed = float(self.claim.bound) * self.objective.sign
            if run.total - claimed <= self._tolerance():
                return "gap"
        if all(entry.exhausted for entry in self.entries) or self._is_hopeless():
            return "settled" if self.refuted() else "stalled"
        return None

    def _gain_since(self, seconds: float, rounds: int) -> float:
        """How far the bound has risen since both that time and that many rounds ago."""
        earlier = [
            point[1]
            for spent, point in zip(self._spent[:-rounds], self.history, strict=False)
            if spent <= seconds
        ]
        return self.landscape.bound - earlier[-1] if earlier else math.inf

    def _is_hopeless(self) -> bool:
        if self.landscape.bound == -math.inf and not self.claim.share:
            return (
                len(self.history) >= 6
                if self.finder.broken
                else self.seconds > min(0.25 * self.budget.limit, 15)
            )
        if self.goal is not None or self.finder.best is None or self.seconds < 5:
            return False
        # No gain at all may be a plateau before a jump; a sliver of a gain means that the bound has converged.
        return (
            0
            < self._gain_since(self.seconds / 16, 12)
            < 1e-3 * (self.finder.best.total - self.landscape.bound)
        )

    def _undecided_share(self) -> float:
        """The share of starts that is neither proved nor, going by a sample, failing."""
        leaves, low, high = self.landscape.pieces
        failing = self.landscape.values[leaves] < self.goal
        sizes = volumes(self.objective.start, low[failing], high[failing]) + 1e-300
        unproved = 1 - float(self.claim.share or 0)
        if len(sizes) and unproved > self.gap / 10:
            drawn = np.random.default_rng(len(self.history)).choice(
                len(sizes), self.finder.batch * (4 + int(3 * self.seconds)), p=sizes / sizes.sum()
            )
            runs = self.finder.sample_boxes(low[failing][drawn], high[failing][drawn], corners=False)
            self._truly_failing = unproved * float(np.mean(runs.totals < self.goal))
        return unproved - self._truly_failing
