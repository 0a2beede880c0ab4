"""The search for one claim: keeps its best proof and worst run, sets the aim, and decides when to stop.

It steers by counted work. Real time only labels its history, and ends the measuring of a share at the time limit.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from verified_bounds.arithmetic.rounding import float_up
from verified_bounds.claims.scope import Runs, Scope
from verified_bounds.proof.certificate.claim import FLOW_MARGIN, Claim, Hints, combined
from verified_bounds.proof.certificate.contents import MOST_PROOFS
from verified_bounds.proof.endless.tails import Tail, is_least, most_added, needs_tail
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds, best_of
from verified_bounds.proof.starts.paving import IsLate
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.budget import Budget
from verified_bounds.search.runs.beam import follow_beam
from verified_bounds.search.runs.listing import NO_WINDOW
from verified_bounds.search.runs.witness import Witness, Witnesses
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.scheduler.rough_starts import RoughStarts
from verified_bounds.search.scheduler.time_sharing import (
    Entry,
    Standing,
    leader_of,
    nobody_gains,
    retire_laggards,
    whose_turn,
)
from verified_bounds.search.strategy import FEW_STATES, Aim, Proof, Resumable, Strategy

if TYPE_CHECKING:
    from verified_bounds.search.endless.tail_search import TailSearch

# Each strategy comes with its share of the time, before anything is known.
Strategies = Callable[[Objective, RunFinder], list[tuple[Strategy, float]]]

_SAMPLING = 0.05  # the share of time for looking for bad runs at random
_BEAM = 0.05  # and for looking step by step
_LAST_LOOKS = 3
_GLANCE = 16  # runs
_HEAD_START = 0.15  # seconds
_QUICK_ROUNDS = 0.04  # seconds
_DRAGGING = 0.5  # seconds
_TOO_SOON = 5.0  # seconds, to say that more time will not help
_TURN = 3e-4  # seconds: our own work in a round
_LONGEST_GUESS = 1.0  # seconds
_FLOW_ROOM = 0.05  # of the gap, that a claim about a flow leaves to other checkers
_FINEST_GAP = 3e-10  # claims are rounded to about this


class Moment(NamedTuple):
    seconds: float  # real ones, of the whole search
    bound: float
    run: float


def tail_search(objective: Objective, entries: Sequence[Entry]) -> "TailSearch | None":
    if not needs_tail(objective):
        return None
    from verified_bounds.search.endless.tail_search import TailSearch

    def tubes() -> TubeHints | None:
        proofs = (
            entry.proof for entry in entries if entry.proof and entry.proof.start_bounds.bound > -math.inf
        )
        return next((proof.hints for proof in proofs if isinstance(proof.hints, TubeHints)), None)

    return TailSearch(objective, tubes)


class ClaimSearch:
    def __init__(
        self, scope: Scope, objective: Objective, strategies: Strategies, budget: Budget, gap: float,
        threshold: Fraction | None = None, wants_share: bool = True, tightens: bool = False,
    ) -> None:  # fmt: skip
        """If it `tightens`, it goes on to close the gap once the threshold is settled."""
        self.tightens = tightens
        self.scope, self.objective, self.budget = scope, objective, budget
        self._watch = objective.watch
        self.gap, self.threshold, self._wants_share = gap, threshold, wants_share
        self.goal = None if threshold is None else float_up(objective.sign * threshold)
        self.finder = RunFinder(objective, 1e-9 if threshold is not None else max(1e-3 * gap, 1e-9))
        self.witnesses = Witnesses(self.finder, self.goal)
        self.entries = [
            Entry(strategy, prior, objective.horizon * getattr(strategy, "seconds_per_step", 0.0))
            for strategy, prior in strategies(objective, self.finder)
        ]
        # `_prefix` is what the strategies prove: the same, unless the problem is endless.
        self.start_bounds = self._prefix = StartBounds.flat(objective.start, -math.inf)
        self.tails = tail_search(objective, self.entries)
        self.claim = Claim(scope, (), threshold=threshold, share=None if threshold is None else Fraction(0))
        self._starts, self._share = RoughStarts(objective), 0.0
        self.other_side: ClaimSearch | None = None  # the gap is relative to the runs of both sides
        self.stopped: str | None = None
        self.seconds = 0.0
        self.history: list[Moment] = []
        self._spent: list[float] = []  # our own seconds at each moment
        self._saved: list[Proof] = []
        self._sampling, self._beam_due, self._share_due = 0.0, 1.0, 0.0
        self._truly_failing = 0.0  # the estimated share of starts that no proof could cover

    def resume(self, proofs: Sequence[Hints], tail: Tail | None = None) -> None:
        """Prove a certificate's hints again, and refine from them where a strategy can."""
        if self.tails is not None and tail is not None:
            self.tails.keep(tail, tail.floor(self.objective))
        for hints in proofs:
            able = (entry.strategy for entry in self.entries if isinstance(entry.strategy, Resumable))
            resumed = next(filter(None, (strategy.resume(hints) for strategy in able)), None)
            self._saved.append(resumed or Proof(hints, hints.prove(self.objective)))
        if self._saved:
            self._assemble()

    def refuted(self) -> bool:
        if self.threshold is None or self.finder.best is None:
            return False
        # A run that passes in floating point hardly ever fails in fact, so it is replayed only once the proof drags.
        if self.finder.best.total > (self.witnesses.goal or 0.0) and (
            self._share or self.seconds < _DRAGGING
        ):
            return False
        return self.misses(self.witnesses.best(), self.threshold)

    @property
    def most_added(self) -> float:
        """By what follows the steps of a run that are searched."""
        opposite = self.other_side and self.other_side.tails
        return most_added(self.objective, opposite.floor if opposite else -math.inf)

    def at_most(self, witness: Witness | None) -> float:
        """A ceiling on the objective of a run that begins as this one does."""
        high, added = math.inf if witness is None else witness.high, self.most_added
        return float_up(Fraction(high) + Fraction(added)) if math.isfinite(high + added) else math.inf

    def misses(self, witness: Witness | None, threshold: Fraction) -> bool:
        return self.at_most(witness) < self.objective.sign * threshold

    def signed(self, value: float) -> float:
        """The objective as a return. A requirement's greatest margin stands for none."""
        is_none = self.objective.problem.requirement is not None and abs(value) >= NO_WINDOW
        return self.objective.sign * (math.copysign(math.inf, value) if is_none else value)

    def final_claim(self, is_late: IsLate) -> Claim:
        return self.claim.with_share(self.objective, self.start_bounds, is_late)

    def advance(self) -> None:
        began = self._watch.work
        try:
            if self._is_tail_due():
                self._give_the_tail_a_turn()
            elif not self.history or not self._reason_to_stop(sample=False):
                self._give_a_turn()
            proved_at = self.budget.elapsed()
            self._look_for_runs()
            run = math.inf if self.finder.best is None else self.finder.best.total
            self.history.append(Moment(proved_at, self.start_bounds.bound, run))
            self._spent.append(self.seconds + self._watch.work - began)
            self._establish()
            self.stopped = self._reason_to_stop(sample=True)
            if self.stopped == "settled" and self.tightens and not (self._wants_share and self.refuted()):
                self.goal, self.stopped, self.tightens = None, None, False
                for entry in self.entries:
                    entry.exhausted = False
        finally:
            self.seconds += self._watch.work - began

    def _is_tail_due(self) -> bool:
        """While it holds the bound back, it gets half of the time, or all once the prefix can do no more."""
        if self.tails is None or self.tails.is_idle or self._prefix.bound == -math.inf or self.refuted():
            return False
        target = self._aim().target
        if self.start_bounds.bound >= min(
            target, self._prefix.bound - 0.1 * self._tolerance() * (self.goal is None)
        ):
            return False
        is_done = self._prefix.bound >= target or all(entry.exhausted for entry in self.entries)
        return is_done or 2 * self.tails.seconds <= self.seconds

    def is_held_back(self) -> bool:
        """Whether the tail costs more than the prefix falls short by."""
        run, prefix = self.finder.best, self._prefix.bound
        return run is not None and prefix - self.start_bounds.bound > run.total - prefix

    def _give_the_tail_a_turn(self) -> None:
        assert self.tails is not None
        short = self._tolerance() if self.goal is None else 0.05 * (self.goal - self.start_bounds.bound)
        self.tails.advance(short / 2 if is_least(self.objective) and short < math.inf else 0.0)
        self._assemble()

    def _look_for_runs(self) -> None:
        began = self._watch.work
        if not (self._wants_share or self.tightens) and self.goal is not None and self._glance():
            return
        # A threshold may be about to be proved, so the search for runs starts small.
        early = self.goal is not None and self.seconds < _HEAD_START and self.start_bounds.bound < self.goal
        # So it does while quick rounds raise the bound: they need no more than a rough aim.
        rough = self.goal is None and self.seconds < _QUICK_ROUNDS and self._is_rising()
        if self._sampling <= _SAMPLING * self.seconds:
            self.finder.sample(self.finder.batch // 8 + 2 if early or rough else self.finder.batch)
            self._sampling += self._watch.work - began
        if self.seconds > self._beam_due and not self.refuted():
            self._beam_due = 4 * self.seconds
            follow_beam(self.finder, _BEAM * self.seconds)
        # Before the proofs take the blame for a gap, look in other valleys.
        if all(entry.exhausted for entry in self.entries) and len(self.objective.noise.low):
            for _ in range(_LAST_LOOKS if self.finder.batch > 4 and not self.refuted() else 0):
                self.finder.explore(self.finder.random_starts(5), self.finder.random_noise(5))
        if rough:
            self.finder.descend()
            early = not self._reason_to_stop(sample=False)
        # Where runs are costly, one that already closes the gap is good enough.
        if not early and (self.finder.batch > 4 or not self._reason_to_stop(sample=False)):
            self.finder.polish()
        if isinstance(self.scope, Runs):
            self.witnesses.refuse_broken()

    def _glance(self) -> bool:
        """Where only a verdict is wanted: whether it is in, after the few runs that go with it."""
        assert self.goal is not None
        is_proved = self.start_bounds.bound >= self.goal
        if is_proved or not self.history:
            self.finder.sample(min(self.finder.batch, _GLANCE))
            if is_proved or not self.refuted():
                self.finder.descend()
        return is_proved or self.refuted()

    def _is_rising(self) -> bool:
        return self.start_bounds.bound > (self.history[-1].bound if self.history else -math.inf)

    def _give_a_turn(self) -> None:
        began = self._watch.work
        # With few states, cells close any gap in the end, however far behind they are.
        by_ceilings = self.goal is None and len(self.objective.start.low) > FEW_STATES
        entry = whose_turn(self.entries, self._distance, by_ceilings and self.finder.best is not None)
        aim = replace(self._aim(), proved=self._prefix.bound)
        aimed = self._watch.work
        proof = entry.strategy.advance(aim)
        if proof is not None and self._watch.work == aimed:
            # One that counts nothing is taken at its word: a round is as much work again as so far.
            self._watch.charge(min(entry.seconds, _LONGEST_GUESS))
        self._watch.charge(_TURN)
        entry.record(proof, self._share_of([proof]) if proof else 0.0, self._watch.work - began)
        if proof is not None:
            self._assemble()
        if getattr(entry.strategy, "is_exact", False):
            for other in self.entries:
                other.exhausted = True
        elif by_ceilings and self.finder.best is not None:
            retire_laggards(self.entries, self._distance)

    def _assemble(self) -> None:
        """The fewest proofs that give the best bound and, for a threshold that is not met, the best share."""
        found = [entry.proof for entry in self.entries if entry.proof] + self._saved
        proofs = [max(found, key=lambda proof: proof.start_bounds.bound)]
        wide = [entry.widest for entry in self.entries if entry.widest and entry.share > 0]
        rivals = any(proof is not proofs[0] for proof in wide + self._saved)
        if rivals and self.goal is not None and proofs[0].start_bounds.bound < self.goal:
            mixes = [wide[i:] + wide[:i] for i in range(len(wide))]
            chosen = max([proofs, *([proof] for proof in wide), self._saved, *mixes], key=self._share_of)
            if self._combined(chosen).bound < proofs[0].start_bounds.bound:
                chosen = chosen + proofs
            proofs = chosen[:MOST_PROOFS]
        self.start_bounds = self._combined(proofs)
        self._prefix = (
            self.start_bounds if self.tails is None else best_of([proof.start_bounds for proof in proofs])
        )
        self.claim = replace(
            self.claim,
            proofs=tuple(proof.hints for proof in proofs),
            tail=self.tails.tail if self.tails else None,
        )
        self._establish()
        if self.threshold is not None:
            self._share = self._starts.share(self.start_bounds, self.objective.sign * self.threshold)

    def _establish(self) -> None:
        bound, run = self.start_bounds.bound, self.finder.best
        room = 0.0 if run is None else _FLOW_ROOM * (run.total - bound)
        if self.goal is not None and bound >= self.goal:
            room = min(room, (bound - self.goal) / 2)
        if self.objective.problem.flows:
            size = abs(bound) if self.goal is not None else max(abs(bound), self.witnesses.scale())
            room = max(room, min(FLOW_MARGIN, self.gap / 10) * size)
        if self.claim.proofs:
            self.claim = self.claim.established_by(self.objective, self.start_bounds, room)

    def _combined(self, proofs: list[Proof]) -> StartBounds:
        self._watch.charge(2e-7 * len(proofs) * len(proofs[0].start_bounds.values) if proofs else 0.0)
        floor = -math.inf if self.tails is None else self.tails.floor
        return combined(self.objective, [proof.start_bounds for proof in proofs], floor)

    def _share_of(self, proofs: list[Proof]) -> float:
        return (
            0.0
            if self.threshold is None
            else self._starts.share(self._combined(proofs), self.objective.sign * self.threshold)
        )

    def _aim(self) -> Aim:
        if self.goal is not None:
            # With no counterexample in sight, the least bound leads to one; but give the share its turn too.
            return Aim(self.goal, not self.refuted() and len(self.history) % 2 == 0, self._prefix)
        run, witness = self.finder.best, None if not isinstance(self.scope, Runs) else self.witnesses.best()
        if run is None:
            return Aim(math.inf, True, None)
        if witness is None:
            return Aim(
                math.inf if not isinstance(self.scope, Runs) else run.total - self._tolerance(), True, None
            )
        # Under Lipschitz knowledge no proof gets past `run`, although the knowledge may not quite allow it.
        tolerance = self._tolerance() * (0.8 if self.objective.problem.flows else 1.0)
        return Aim(
            min(witness.total - 0.98 * tolerance, run.total - 0.1 * tolerance) + self._rounding(), True, None
        )

    def _scale(self) -> float:
        sides = [
            side for side in (self, self.other_side) if side is not None and side.finder.best is not None
        ]
        return max((side.witnesses.scale() for side in sides), default=0.0) or 1.0

    def _tolerance(self) -> float:
        return max(self.gap, _FINEST_GAP) * self._scale()

    def _rounding(self) -> float:
        return 0.4 * _FINEST_GAP * abs(self.finder.best.total) if self.finder.best else 0.0

    def _distance(self, standing: Standing) -> float:
        if self.goal is not None and (standing.share > 0 or self.refuted()):
            return max(
                (1 - standing.share - self._truly_failing) / (self.gap / 10 or 1e-12),
                1e-3,
            )
        if self.finder.best is None or not isinstance(self.scope, Runs):
            return (self.start_bounds.bound - standing.bound) / (
                abs(self.start_bounds.bound) * 0.01 + 1e-300
            ) + 1
        total, tolerance = self.finder.best.total, self._tolerance() + 1e-300
        if self.goal is not None:
            return 1e4 * (2 + max(self.goal - standing.bound, 0.0) / (abs(total - self.goal) + tolerance))
        return min(
            max((total - standing.bound) / tolerance, 1e-300),
            1e300 if standing.bound > -math.inf else math.inf,
        )

    def _reason_to_stop(self, sample: bool) -> str | None:
        bound = self.start_bounds.bound
        if self.goal is not None:
            if bound >= self.goal or (
                sample
                and self.refuted()
                and (not self._wants_share or self._undecided_share(self.goal) <= self.gap / 10)
            ):
                return "settled"
            if self.is_down_to_rounding() and 1 - self._share <= self.gap / 10 and self.seconds > _DRAGGING:
                return "stalled"
        elif not isinstance(self.scope, Runs):
            if self._gain_since(self.seconds / 3, 3) <= self.gap * abs(bound) / 2 < math.inf:
                return "gap"
        elif self.claim.bound is not None and (witness := self.witnesses.best()):
            short = witness.total - float(self.claim.bound) * self.objective.sign
            if short <= self.gap * self._scale():
                return "gap"
            # What is left is rounding: in the claim, or in the run itself.
            if self.witnesses.misled and self.finder.best is not None:
                short -= max(0.0, witness.total - self.finder.best.total)
            if short <= self._tolerance() + (
                300 * (witness.high - witness.total) if witness.high < math.inf else 0.0
            ):
                return "stalled"
        if (
            all(entry.exhausted for entry in self.entries) and not self._is_tail_due()
        ) or self._is_hopeless():
            return "settled" if self.refuted() else "stalled"
        return None

    def is_down_to_rounding(self) -> bool:
        """Whether that is all that lies between the bound and a run which refutes nothing."""
        run = self.finder.best
        is_near = run is not None and run.total - self.start_bounds.bound <= _FINEST_GAP * abs(run.total)
        return is_near and not self.objective.problem.endless and not self.refuted()

    def _gain_since(self, seconds: float, rounds: int) -> float:
        """How far the bound has risen since both that time and that many rounds ago."""
        moments = zip(self._spent[:-rounds], self.history, strict=False)
        earlier = [moment.bound for spent, moment in moments if spent <= seconds]
        return self.start_bounds.bound - earlier[-1] if earlier else math.inf

    def is_gaining(self) -> bool:
        """Whether the bound or the share still rises, or it is too soon to tell."""
        leader = leader_of(self.entries)
        if (
            self.seconds < _TOO_SOON
            or self.finder.best is None
            or (len(leader.history) < 3 and not leader.exhausted)
        ):
            return True
        if self.goal is not None and (self._share or self.refuted()):
            then = [past.share for e in self.entries for past in e.history if past.seconds <= e.seconds / 2]
            return self._share - max(then, default=0.0) > 0.01 * (1 - self._share)
        left = (
            min(self.finder.best.total, math.inf if self.goal is None else self.goal)
            - self.start_bounds.bound
        )
        gain = self._gain_since(self.seconds / 2, 1)
        # A resumed search may need longer than this to finish one more round.
        return not gain < 0.01 * left or (bool(self._saved) and gain == 0)

    def _is_hopeless(self) -> bool:
        if self.start_bounds.values[0] == math.inf:
            return True
        if self._is_tail_due():
            return False
        if self.start_bounds.bound == -math.inf and not self._share:
            if self.finder.broken is not None:
                return len(self.history) >= 6
            has_hope = any(abs(entry.ceiling) < math.inf and not entry.exhausted for entry in self.entries)
            return not has_hope and self.seconds > min(max(0.25 * self.budget.asked, _TOO_SOON), 15)
        if self.goal is not None:
            # Where rounding decides the runs, neither proofs nor samples get any further.
            is_stuck = self.witnesses.misled and not self._share
            return is_stuck and self.seconds > _DRAGGING and self._gain_since(self.seconds / 4, 1) == 0
        if self.finder.best is None:
            return self._gain_since(self.seconds / 4, 6) == 0 and self.seconds > 0.3
        gain, left = self._gain_since(self.seconds / 12, 12), self.finder.best.total - self.start_bounds.bound
        # A wild bound also creeps, until the cells or tubes are small enough not to blow up.
        if self.seconds > 2.5 and left < 0.1 * self._scale() and nobody_gains(self.entries, self._distance):
            return True
        # No gain at all may be a plateau before a jump, unless the leader has looked closely for a long time.
        return self.seconds > 10 and gain < 1e-3 * left and (gain > 0 or self._leader_is_done())

    def _leader_is_done(self) -> bool:
        leader = leader_of(self.entries)
        return leader.exhausted or len(leader.history) > 60

    def _undecided_share(self, goal: float) -> float:
        """The share of the allowed starts that is neither proved nor, going by a sample, failing."""
        unproved = 1 - self._share
        if unproved > self.gap / 10 and self._watch.work >= self._share_due:
            began = self._watch.work
            last_round = self._spent[-1] - ([0.0, *self._spent])[-2]
            count = self.finder.batch * (2 + int(8 * last_round))
            drawn = self._starts.draw(
                self.start_bounds, goal, count, np.random.default_rng(len(self.history))
            )
            if not len(drawn):
                return 0.0
            runs = self.finder.sample_boxes(drawn[:, 0], drawn[:, 1], corners=False)
            self.finder.polish()
            # On the low side, so that a lucky sample does not end the search.
            share = float(np.mean(runs.totals < goal))
            self._truly_failing = unproved * max(0.0, share - 2 * math.sqrt(share * (1 - share) / len(drawn)))
            self._share_due = self._watch.work + 3 * (self._watch.work - began)
        return unproved - self._truly_failing
