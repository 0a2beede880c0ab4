"""Which claims a question calls for, and whose turn it is."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Mean, Runs, Scope, Side
from verified_bounds.cluster.connection import Cluster
from verified_bounds.cluster.tube_jobs import tube_spreader
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.statistics.binomial import last_passing
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate, Counterexample
from verified_bounds.proof.certificate.verdict import Excursions, can_refute, is_likely_enough
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.starts.paving import IsLate
from verified_bounds.search.budget import Budget
from verified_bounds.search.runs.witness import Witness
from verified_bounds.search.scheduler.claim_search import ClaimSearch, Strategies
from verified_bounds.search.scheduler.methods import strategies_for

_ASIDE_SECONDS = 0.4  # what a bound that nobody asked for may take, beyond half the headline's time
_LEAST_SHARE_SECONDS, _MOST_SHARE_SECONDS = 0.5, 60.0
_CURVE_POINTS = 24
_ALMOST_SURE = 1 - Fraction(1, 10**7)  # more excursions than give this would not show in a message


@dataclass(eq=False)
class _Job:
    claim_search: ClaimSearch
    aside: bool = False  # it gets a small part of the time
    rung: bool = False  # it only asks whether the threshold holds with fewer excursions than were asked for


class Agenda:
    """The headline is the claim that was asked for. If its threshold is not proved, a ladder of claims with fewer
    excursions finds the probability with which it is."""

    def __init__(
        self, saved: Certificate, question: Question, sides: list[Side], excursions: int, strategies: Strategies,
        gap: float, budget: Budget, cluster: Cluster | None, is_sure_only: bool = False,
        wants_share: bool = True, tightens: bool = False,
    ) -> None:  # fmt: skip
        self.knowledge = knowledge = saved.knowledge
        self.question, self._strategies, self._gap, self._budget = question, strategies, gap, budget
        self.wants_share, self._tightens = wants_share, tightens
        self._tails = {claim.scope: claim.tail for claim in saved.claims}
        self._spread, self._jobs = tube_spreader(cluster, knowledge.problem), dict[Scope, _Job]()
        self._saved = {claim.scope: claim.proofs for claim in saved.claims}
        self._steps = {claim.scope: claim.step for claim in saved.claims if claim.proofs}
        self._asked = asked = None if is_sure_only else excursions_for(knowledge, question, excursions)
        self._top = _top_rung(knowledge, question, asked)
        scopes = dict(_scopes(knowledge, question, sides, asked, excursions))
        scopes = {Runs(side): False for side in sides} if is_sure_only else scopes
        is_paved = question.threshold is not None and bool(knowledge.problem.assume)
        # For measuring the share, once the search has ended.
        self.share_seconds = min(max(budget.limit / 5, _LEAST_SHARE_SECONDS), _MOST_SHARE_SECONDS) * is_paved
        self.is_share_cut_short = False  # in the latest certificate
        self.set_up_seconds = 0.0  # of the latest claim. Listing a run takes as long again
        for scope in scopes | self._saved:
            # With long formulas, even setting up takes seconds.
            began = budget.elapsed()
            if not self._jobs or scope in self._saved or began + 3 * self.set_up_seconds <= budget.limit:
                rung = None if scope in scopes else self._rung_of(scope)
                self._add(scope, scopes.get(scope, rung != 0), rung is not None)
                self.set_up_seconds = budget.elapsed() - began
        for one, other in itertools.permutations((job.claim_search for job in self._jobs.values()), 2):
            if replace(one.scope, side=other.scope.side) == other.scope:
                one.other_side = other
        # Before any limit applies, so that the result is never worse than the saved one.
        for scope, job in self._jobs.items():
            job.claim_search.resume(self._saved.get(scope, ()), self._tails.get(scope))
            if scope not in scopes and not job.rung:
                job.claim_search.stopped = "stalled"  # kept, but not refined
        self.headline = [
            self._jobs[Runs(side, asked)].claim_search for side in sides if Runs(side, asked) in self._jobs
        ]

    def _add(self, scope: Scope, aside: bool, rung: bool) -> None:
        if scope.applies(self.knowledge):
            objective = Objective.of(scope, self.knowledge, self._budget.watch, self._steps.get(scope))
            self._spread(scope, objective)
            threshold = self.question.threshold if rung or not self._jobs else None
            strategies = strategies_for("auto", None) if aside else self._strategies
            gap = max(self._gap, 0.01 * aside)
            claim_search = ClaimSearch(
                scope,
                objective,
                strategies,
                self._budget,
                gap,
                threshold,
                self.wants_share and not rung,
                self._tightens and not self._jobs,
            )
            self._jobs[scope] = _Job(claim_search, aside, rung)

    def advance(self) -> bool:
        """Give one claim a turn, unless none wants one."""
        if not (is_proved := self.is_proved()):
            self._climb()
        elif not self._tightens:
            self.headline[0].stopped = "settled"
        waiting = [
            job for job in self._jobs.values() if self._is_waiting(job) and not (job.rung and is_proved)
        ]
        if not waiting:
            return False
        job = min(
            waiting,
            key=lambda job: job.claim_search.seconds * (1 if job.claim_search in self.headline else 3),
        )
        try:
            job.claim_search.advance()
        except InputError:
            # Runs that only the wider, sure knowledge allows may meet an undefined formula: then it gives no bound.
            scope = job.claim_search.scope
            if not (job.aside or (scope == Runs(scope.side) and not self.knowledge.is_sure)):
                raise
            job.claim_search.stopped = "stalled"
        return True

    def _is_waiting(self, job: _Job) -> bool:
        allowance = _ASIDE_SECONDS + self.headline[0].seconds / 2
        if job.rung and (lowest := self._jobs.get(Runs(self.question.side, 0))):
            allowance += 2 * lowest.claim_search.seconds
        return job.claim_search.stopped is None and (not job.aside or job.claim_search.seconds < allowance)

    def _meeting(self) -> list[Excursions]:
        """The scopes whose own claims meet the threshold."""
        return [
            scope.excursions
            for scope, job in self._jobs.items()
            if scope.side == self.question.side
            and isinstance(scope, Runs)
            and self.question.is_met_by(job.claim_search.claim.bound)
        ]

    def bounds_so_far(self) -> dict[str, float]:
        return {str(own.scope.side): own.signed(own.start_bounds.bound) for own in self.headline}

    def is_proved(self) -> bool:
        return any(is_likely_enough(self.knowledge, self.question, m) for m in self._meeting())

    def _rung_of(self, scope: Scope) -> int | None:
        """Its excursions, if it is on the ladder."""
        if not isinstance(scope, Runs) or scope.side != self.question.side or scope.excursions is None:
            return None
        return scope.excursions if scope.excursions <= self._top else None

    def _climb(self) -> None:
        """Double the excursions while the threshold holds, then bisect."""
        if self._top < 0:
            return
        held = max((m for m in self._meeting() if m is not None), default=-1)
        above = {
            m: job
            for scope, job in self._jobs.items()
            if (m := self._rung_of(scope)) is not None and m > held
        }
        failed = min(above, default=self._top + 1)
        rung = min(max(0, 2 * held + 1), (held + failed) // 2) if held >= 0 else 0
        if held < rung < failed and not any(job.rung and self._is_waiting(job) for job in above.values()):
            self._add(Runs(self.question.side, rung), aside=rung > 0, rung=True)

    def searches_of(self, excursions: Excursions) -> list[ClaimSearch]:
        return [
            job.claim_search for scope, job in self._jobs.items() if scope == Runs(scope.side, excursions)
        ]

    def refutation(self, replaying: bool = True) -> tuple[ClaimSearch, Witness] | None:
        """The worst run found that makes the asked claim false. Without `replaying`, of those replayed already."""
        question, found = self.question, []
        for scope, job in (
            self._jobs.items() if question.threshold is not None and not self.is_proved() else ()
        ):
            if (
                scope.side == question.side
                and isinstance(scope, Runs)
                and can_refute(self.knowledge, question, scope.excursions)
            ):
                witnesses = job.claim_search.witnesses
                witness = witnesses.best() if replaying else witnesses.least_confirmed
                if witness is not None and job.claim_search.misses(
                    witness, question.threshold or Fraction(0)
                ):
                    found.append((job.claim_search, witness))
        return min(found, key=lambda pair: pair[1].high, default=None)

    def certificate(self, is_last: bool = False) -> Certificate:
        """One that is not the last leaves no trace on the search, since real time says when it is made."""
        seconds, budget = self.share_seconds, self._budget
        if budget.watch.reason == "interrupted":
            seconds = _LEAST_SHARE_SECONDS
        elif is_last:
            seconds = max(seconds, budget.limit - budget.elapsed())
        counterexample = None
        if refutation := self.refutation(replaying=is_last):
            claim_search, witness = refutation
            assert isinstance(claim_search.scope, Runs)  # no run refutes any other
            counterexample = Counterexample(
                claim_search.scope, witness.choices.start, witness.choices.noise, witness.pinned
            )
        until, self.is_share_cut_short = budget.elapsed() + seconds, False

        def is_late() -> bool:
            self.is_share_cut_short = budget.elapsed() > until
            return self.is_share_cut_short

        with budget.watch.uncounted():
            claims = tuple(self._claims(is_late))
        return Certificate(self.knowledge, claims, self.question.probability, counterexample)

    def _claims(self, is_late: IsLate) -> Iterator[Claim]:
        yield self.headline[0].final_claim(is_late)
        is_proved = self.is_proved()
        for scope, job in list(self._jobs.items())[1:]:
            is_spare = job.rung and is_proved and scope not in self._saved
            if job.claim_search.claim.bound is not None and not is_spare:
                yield replace(job.claim_search.claim, threshold=None, share=None)


def _most_excursions(knowledge: Knowledge) -> int:
    return knowledge.problem.horizon if knowledge.alpha < 1 else 0


def _fewest_for(knowledge: Knowledge, probability: Fraction) -> int:
    """The fewest excursions that give this probability; one more than the most, if none do."""
    return 1 + last_passing(lambda m: knowledge.probability(m) < probability, -1, _most_excursions(knowledge))


def excursions_for(knowledge: Knowledge, question: Question, excursions: int) -> Excursions:
    if knowledge.is_sure or question.is_of_every_run:
        return None
    if question.probability is None:
        return min(excursions, _most_excursions(knowledge))
    fewest = _fewest_for(knowledge, question.probability)
    is_as_wide = fewest > 0 and knowledge.probability(fewest) == knowledge.confidence == 1
    return None if fewest > _most_excursions(knowledge) or is_as_wide else fewest


def _top_rung(knowledge: Knowledge, question: Question, asked: Excursions) -> int:
    """The most excursions that the ladder tries, or −1 if there is no ladder."""
    if question.threshold is None or knowledge.is_sure:
        return -1
    if asked is not None:
        return asked - 1
    return _fewest_for(knowledge, _ALMOST_SURE * knowledge.probability(_most_excursions(knowledge)))


def _scopes(
    knowledge: Knowledge, question: Question, sides: list[Side], asked: Excursions, excursions: int
) -> Iterator[tuple[Scope, bool]]:
    """The claims to search for, the headline first, each with whether it is only an aside."""
    yield from ((Runs(side, asked), False) for side in sides)
    if knowledge.problem.endless and knowledge.problem.combine == "sum" and question.threshold is not None:
        # A run refutes a sum only with a ceiling on its tail.
        yield from ((Runs(side), True) for side in SIGNS if side not in sides)
    if knowledge.is_sure:
        return
    if excursions:
        most = min(excursions, _most_excursions(knowledge))
        fewer = (
            range(most)
            if most <= _CURVE_POINTS
            else np.unique(np.geomspace(1, most, _CURVE_POINTS).astype(int) - 1)
        )
        yield from ((Runs(side, int(m)), False) for m in [most, *fewer] for side in sides)
    elif question.threshold is None and asked != 0:
        yield from ((Runs(side, 0), True) for side in sides)  # in case no bound has the probability
    if asked is not None:
        yield from ((Runs(side), True) for side in sides)
    # A claim on every run should not come with a confidence that only the mean needs.
    if "lower" in sides and (asked is not None or excursions or knowledge.confidence == 1):
        yield Mean("lower"), True
