"""Whether a certificate's claims prove, or its counterexample refutes, exactly what was asked."""

import math
from fractions import Fraction
from functools import cache

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Mean, Runs, Scope, Side
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.endless.tails import most_added
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.runs.allowed_runs import Confirmer
from verified_bounds.proof.watch import Watch

Excursions = int | None  # None: sure knowledge alone


def is_likely_enough(knowledge: Knowledge, question: Question, excursions: Excursions) -> bool:
    if excursions is None or not question.is_asked:
        return True
    if question.probability is None:
        return knowledge.probability(excursions) == knowledge.confidence == 1
    return knowledge.probability(excursions) >= question.probability


def can_refute(knowledge: Knowledge, question: Question, excursions: Excursions) -> bool:
    """Whether one run with so many excursions, if it misses the threshold, makes the claim false.

    Stated knowledge allows a system that always takes a run without excursions, and one that sometimes takes any
    other. Under a law, stated or learned, one run may have no probability at all.
    """
    if question.probability is not None and (knowledge.problem.laws or knowledge.problem.noises):
        return False
    if question.probability is None or knowledge.is_sure:
        return True
    return excursions == 0 or question.probability == 1


class Bounds:
    """The bound of each scope, for claims that have been proved. A scope's runs are also those of every wider one."""

    def __init__(self, certificate: Certificate) -> None:
        self.certificate, self.probability = certificate, cache(certificate.knowledge.probability)
        claimed = {claim.scope: claim.bound for claim in certificate.claims}
        budgets = {scope.excursions for scope in claimed if isinstance(scope, Runs)}
        self.candidates: list[Excursions] = sorted(budgets, key=lambda m: (m is None, m or 0))
        self._best: dict[Scope, Fraction | None] = {}
        for side in SIGNS:
            best = None
            for excursions in reversed(self.candidates):
                scope = Runs(side, excursions)
                best = self._best[scope] = better(side, best, claimed.get(scope))
            if (mean := Mean(side)) in claimed:
                self._best[mean] = better(side, claimed[mean], claimed.get(Runs(side)))

    def __getitem__(self, scope: Scope) -> Fraction | None:
        return self._best.get(scope)

    def has_any(self, excursions: Excursions) -> bool:
        return any(self[Runs(side, excursions)] is not None for side in SIGNS)

    def answering(self, question: Question) -> list[Excursions]:
        """The candidates whose bounds answer the question, however unlikely they are. The last is the one reached."""
        if question.threshold is None:
            return list(filter(self.has_any, self.candidates))
        return [m for m in self.candidates if question.is_met_by(self[Runs(question.side, m)])]

    def proves(self, question: Question) -> bool:
        return any(
            is_likely_enough(self.certificate.knowledge, question, m) for m in self.answering(question)[-1:]
        )

    def published(self, question: Question) -> Excursions:
        """The scope whose bounds go under `lower` and `upper`."""
        knowledge, headline = self.certificate.knowledge, self.certificate.headline.excursions
        answering = self.answering(question)
        if question.threshold is not None and answering and (question.probability or self.proves(question)):
            return answering[-1]
        if question.probability is not None:
            likely = (m for m in self.candidates if is_likely_enough(knowledge, question, m))
            return next(likely, self.candidates[-1])
        if question.threshold is not None and not self.has_any(headline):
            return next(filter(self.has_any, reversed(self.candidates)), headline)
        return headline


def better(side: Side, *bounds: Fraction | None) -> Fraction | None:
    return max((b for b in bounds if b is not None), key=lambda bound: SIGNS[side] * bound, default=None)


def is_refuted(certificate: Certificate, question: Question, watch: Watch | None = None) -> bool:
    run, knowledge = certificate.counterexample, certificate.knowledge
    if run is None or question.threshold is None or run.scope.side != question.side:
        return False
    if not can_refute(knowledge, question, run.scope.excursions):
        return False
    objective = Objective.of(run.scope, knowledge, watch)
    opposite = [claim for claim in certificate.claims if claim.scope.side != question.side and claim.tail]
    floor = max((claim.floor(claim.objective(knowledge, watch)) for claim in opposite), default=-math.inf)
    if not math.isfinite(added := most_added(objective, floor)):
        return False
    goal = SIGNS[question.side] * question.threshold - Fraction(added)
    return Confirmer(objective).falls_below(run.start, run.noise, run.pinned, goal)
