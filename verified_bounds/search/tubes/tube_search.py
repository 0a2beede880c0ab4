"""Best-first splitting of the start region into tubes."""

from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds, is_point, volumes
from verified_bounds.proof.tubes.propagation import MOST_ORDER, Outcomes, TubeHints, TubeProver, plain_tube
from verified_bounds.search.runs.worst_run import RunFinder, fitted
from verified_bounds.search.strategy import FEW_STATES, Aim, Proof, is_noisy
from verified_bounds.search.trees import middles, refined
from verified_bounds.search.tubes.multipliers import multipliers_for, with_products
from verified_bounds.search.tubes.sides import promise_of
from verified_bounds.search.tubes.single_starts import rescuing
from verified_bounds.search.tubes.tuning import Tuner

_SHORT_TUBE = 200  # steps × sides: such a tube is cheap enough to try every cut
_ROUND_WORK = 16_000  # a round's own cost, in instructions that a tube interprets
_MOST_TRIALS = 60  # tubes, in one tuning
_FEW_LEAVES = 16  # with fewer, a trial from a single start would cost too much
_FLOW_ORDER = 80  # beside the rest of a flow's step, these many symbols cost little
_MANY_LEAVES = 64
_MOST_HALVINGS = 4  # of one box in one round


def _relative(gains: Floats) -> Floats:
    return np.nan_to_num(gains / gains.max(axis=1, keepdims=True))


def _halvings(promise: Floats, depth: int) -> Ints:
    """[box, side]. Each halving goes to the most promising side, and halves its promise."""
    halvings = np.zeros(promise.shape, np.int64)
    for _ in range(depth):
        halvings[np.arange(len(promise)), np.ldexp(promise, -halvings).argmax(axis=1)] += 1
    return halvings


class TubeSearch:
    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        self.prover = TubeProver(objective)
        states, disturbances = len(objective.start.low), len(objective.noise.low)
        order = max(4 * states + 16 * disturbances, _FLOW_ORDER * objective.problem.flows)
        self.hints = plain_tube(order, pieces=8)
        self.start_bounds: StartBounds | None = None
        self._rounds = 0
        self._leaves_at_trial = 8  # of single starts
        # With few states and no disturbance, splitting soon does more than tuning.
        self._leaves_at_tuning = 0 if is_noisy(objective) or states > FEW_STATES else _MANY_LEAVES
        self._tuner = Tuner(finder)
        self.ceiling = np.inf  # what it proves from a single start

    def advance(self, aim: Aim) -> Proof | None:
        if self.start_bounds is not None:
            hints = self._refined(self.start_bounds, aim)
            if hints is None:
                return None
            self.hints = replace(hints, give_up=self._give_up(aim))
        return self._prove()

    def resume(self, hints: Hints) -> Proof | None:
        if not isinstance(hints, TubeHints):
            return None
        self.hints = hints
        return self._prove()

    def _prove(self) -> Proof:
        self.start_bounds = self.prover.prove(self.hints)
        self._rounds += 1
        _, low, high = self.start_bounds.pieces
        self.objective.watch.charge(1.2e-3 + 2e-6 * len(low))  # all of a round but its tubes and runs
        worst = np.argsort(self.prover.outcomes.lowest, kind="stable")[: 2 + len(low) // 32]
        self.finder.sample_boxes(low[worst], high[worst])
        return Proof(self.hints, self.start_bounds)

    def _give_up(self, aim: Aim) -> float:
        """Far below anything that the worst run passes through. A tube that has blown up is slow to finish."""
        run = self.finder.best
        if run is None:
            return -LARGEST
        so_far = np.nancumsum(self.finder.path(run).trace[0, :, len(run.start)])
        dip = min(so_far.min(), 0.0) - run.total  # how far below its final return a run can go on the way
        needed = aim.target + dip
        margin = 0.1 * abs(aim.target) + 0.1 * abs(dip) if aim.known else 2 * np.abs(so_far).max()
        # Changing it means following every tube again.
        settled = -LARGEST < self.hints.give_up <= needed - margin / 2
        return self.hints.give_up if settled or margin == 0 else max(float(needed - margin), -LARGEST)

    def _refined(self, start_bounds: StartBounds, aim: Aim) -> TubeHints | None:
        leaves, low, high = start_bounds.pieces
        outcomes, start = self.prover.outcomes, self.objective.start
        shortfall = aim.shortfall(outcomes.lowest, low, high, self.finder)
        splittable = middles(low, high, start.whole)[1]
        near = aim.below(self.ceiling, self.finder.best.total).target if self.finder.best else np.inf
        failing = np.flatnonzero((shortfall > 0) & (outcomes.lowest < near) & splittable.any(axis=1))
        if (self.ceiling < aim.proved or self.ceiling == -np.inf) and aim.known is None:
            failing = failing[:0]  # splitting gives no bound, or cannot pass another proof
        is_stuck = len(failing) == 0
        if (is_stuck or self._rounds % 3 == 1) and (
            richer := self._richer(start_bounds, shortfall, is_stuck)
        ):
            self.ceiling, self._leaves_at_tuning = np.inf, min(self._leaves_at_tuning, len(leaves) // 2)
            return richer
        if (is_stuck or len(leaves) > 4 * self._leaves_at_tuning) and (
            tuned := self._tuned(aim, shortfall, is_stuck)
        ):
            return tuned
        if is_stuck:
            return None
        size = volumes(start, low[failing], high[failing])
        order = np.lexsort(
            (-size, -shortfall[failing]) if aim.everywhere else (-outcomes.lowest[failing], -size)
        )
        chosen = failing[order[: max(8, len(leaves) // 2)]]
        chosen.sort()
        if len(leaves) >= 2 * self._leaves_at_trial:
            self._leaves_at_trial = len(leaves)
            if richer := rescuing(self.hints, self.finder, low[chosen], high[chosen], aim.target):
                return richer
        promise = promise_of(
            self.hints,
            self.objective,
            low[chosen],
            high[chosen],
            Outcomes._make(column[chosen] for column in outcomes),
        )
        if (
            aim.known
            and self.objective.problem.assume
            and self.objective.horizon * low.shape[1] <= _SHORT_TUBE
        ):
            promise = self._rises(outcomes.lowest[chosen], low[chosen], high[chosen]) + _relative(promise) / 4
        halvings = _halvings(np.where(splittable[chosen], promise, -1.0), self._depth(len(chosen)))
        partition, _ = refined(
            self.hints.partition, None, leaves[chosen], low[chosen], high[chosen], start.whole, halvings
        )
        return replace(self.hints, partition=partition)

    def _tuned(self, aim: Aim, shortfall: Floats, is_stuck: bool) -> TubeHints | None:
        """Better hints for the worst box, or for a single start, which no splitting can improve on."""
        assert self.start_bounds is not None
        (leaves, low, high), run, tuner = self.start_bounds.pieces, self.finder.best, self._tuner
        self._leaves_at_tuning, worst = len(leaves), int(shortfall.argmax())
        if run is None or run.total < aim.target or not shortfall.any():
            return None
        hints, trials = self.hints, _MOST_TRIALS if is_stuck else min(4 + len(leaves) // 4, _MOST_TRIALS)
        # Any change means following every tube again.
        free = 1.02 if len(leaves) < _FEW_LEAVES else 1.05 if is_stuck else 1.15
        if tuner.comparisons:
            tuned = tuner.tuned(hints, low[worst], high[worst], aim.target, trials, free, costly=2.0)
            hints = hints if tuned.is_wild else tuned.hints  # splitting may be all that it needs
        if is_stuck or len(leaves) >= _FEW_LEAVES:
            starts = np.array([run.start, fitted(self.objective.start, low[worst] / 2 + high[worst] / 2)])
            lowest = hints.follow(self.objective, starts, starts).lowest
            start, self.ceiling = starts[lowest.argmin()], float(lowest.min())
            if self.ceiling < aim.target:
                costly = 1.05 if is_stuck else 1.25
                hints, self.ceiling, _ = tuner.tuned(hints, start, start, aim.target, trials, free, costly)
            # Where a box does better than a start in it, the start's bound was bad luck.
            self.ceiling = self.ceiling if self.ceiling >= self.start_bounds.bound else np.inf
        return None if hints is self.hints else hints

    def _depth(self, boxes: int) -> int:
        """How often to halve each box: several times, if those tubes cost less than a round's set-up and trials."""
        tubes = _ROUND_WORK // (self.objective.horizon * self.finder.simulator.step_cost)
        tubes += int(np.count_nonzero(~is_point(self.objective.start)))
        return min(max((tubes // boxes).bit_length() - 1, 1), _MOST_HALVINGS)

    def _rises(self, lowest: Floats, low: Floats, high: Floats) -> Floats:
        """What halving each side does for the better half. Widths mislead where `assume` leaves a sliver of a box."""
        rises, drops = np.zeros((2, *low.shape))
        middle = middles(low, high, self.objective.start.whole)[0]
        for side in np.flatnonzero(~is_point(self.objective.start)):
            left, right, gap = high.copy(), low.copy(), self.objective.start.whole[side] / 2
            left[:, side] = np.maximum(middle[:, side] - gap, low[:, side])
            right[:, side] = np.minimum(middle[:, side] + gap, high[:, side])
            halves = self.hints.follow(
                self.objective, np.vstack([low, right]), np.vstack([left, high])
            ).lowest
            rise = np.nan_to_num(halves.reshape(2, -1) - lowest, posinf=0.0, neginf=0.0).max(axis=0)
            rises[:, side] = np.where(rise > 1e-12 * np.abs(lowest), rise, 0.0)
            drops[:, side] = (halves == np.inf).reshape(2, -1).any(axis=0)
        return _relative(rises) + drops / 2

    def _richer(self, start_bounds: StartBounds, shortfall: Floats, is_stuck: bool) -> TubeHints | None:
        """More symbols, more pieces or multipliers, if a trial on the worst tube shows that it pays."""
        _, low, high = start_bounds.pieces
        worst, hints = int(shortfall.argmax()), self.hints
        before = self.prover.outcomes.lowest[worst]
        options = [replace(hints, order=min(2 * hints.order, MOST_ORDER))]
        options += [replace(hints, pieces=2 * hints.pieces)] if hints.pieces < 64 else []
        if len(low) > 8 and self.finder.best is not None and self.finder.batch > 4:
            multipliers = multipliers_for(self.finder, self.finder.best)
            options += [] if multipliers is None else [with_products(hints, self.objective, multipliers)]
        for option in options if shortfall[worst] > 0 and np.isfinite(before) else []:
            after = option.follow(self.objective, low[[worst]], high[[worst]]).lowest[0]
            if after - before > 0.2 * shortfall[worst] and (
                is_stuck or not self._harms_others(option, before)
            ):
                self._rounds -= 1  # so that the next round tries again
                return option
        return None

    def _harms_others(self, option: TubeHints, least: float) -> bool:
        """Multipliers are made for one run, and may cost the widest boxes more than they gain the worst."""
        if option.products is self.hints.products:
            return False
        assert self.start_bounds is not None
        _, low, high = self.start_bounds.pieces
        widest = np.argsort(-volumes(self.objective.start, low, high), kind="stable")[:4]
        lowest = option.follow(self.objective, low[widest], high[widest]).lowest
        return bool((lowest < np.minimum(least, self.prover.outcomes.lowest[widest])).any())
