"""`certify` for a question about the law of the return. The sure bounds are found on the side, and serve as floors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from verified_bounds.advice.law_notes import notes_on_laws, require_enough_runs, require_floors
from verified_bounds.api.result import Result
from verified_bounds.api.wrap_up import BY_GRAVITY, wrap_up
from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Runs, Side
from verified_bounds.cluster.connection import Cluster
from verified_bounds.cluster.sample_jobs import sample_spreader
from verified_bounds.errors import InputError
from verified_bounds.model.rows import is_endless
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.law_claims import Laws
from verified_bounds.proof.certificate.published import published_by
from verified_bounds.proof.laws.facts import Distribution
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.search.budget import Budget
from verified_bounds.search.laws.agenda import LawAgenda
from verified_bounds.search.scheduler.agenda import Agenda
from verified_bounds.search.scheduler.methods import strategies_for

_FIRST_SECONDS, _FLOOR_SECONDS = 0.1, 3.0  # for the sure bounds: in any case, and while a floor is wanted
_SURE_SHARE = 0.1


class LawJob:
    """It has the methods of an `Agenda` that `certify` calls."""

    def __init__(
        self, saved: Certificate, question: Question, sides: list[Side], is_mean_aside: bool, method: str, gap: float,
        budget: Budget, cluster: Cluster | None,
    ) -> None:  # fmt: skip
        self.knowledge = knowledge = saved.knowledge
        self._question, self._sides, self._budget, self._failure = question, sides, budget, list[InputError]()
        self._is_mean_aside, problem = is_mean_aside, knowledge.problem
        self._plain = {side: self._plain_claim(side) for side in sides}
        self._is_random = bool(problem.laws or problem.noises) or not knowledge.is_sure
        self._sure = None if is_endless(problem) else self._sure_agenda(saved, method, gap, cluster)
        self._laws: LawAgenda | None = None
        if self._is_random and (question.mean or question.cvar or (question.probability or 1) < 1):
            if method not in ("auto", "cells", "tubes"):
                raise InputError(f"--method {method} does not use laws: choose auto, cells or tubes")
            spread = sample_spreader(cluster, problem)
            self._laws = LawAgenda(
                knowledge, question, sides, is_mean_aside, method, gap, budget.watch, spread
            )
            require_enough_runs(self._laws, knowledge)
            self._resume(saved, self._laws)
        self.set_up_seconds = 0.0 if self._sure is None else self._sure.set_up_seconds
        self.share_seconds, self._sure_seconds, self._is_sure_done = 0.0, 0.0, self._sure is None

    def _plain_claim(self, side: Side) -> tuple[Claim, StartBounds]:
        """One tube, which also copes with endless ranges."""
        objective, tube = Objective.of(Runs(side), self.knowledge, self._budget.watch), plain_tube(16, 4)
        bounds = tube.prove(objective)
        return Claim(Runs(side), (tube,)).established_by(objective, bounds), bounds

    def _sure_agenda(self, saved: Certificate, method: str, gap: float, cluster: Cluster | None) -> Agenda:
        """Stated odds cost no confidence, so their likely sets may serve a probability too."""
        is_stated, asked = self.knowledge.confidence == 1, self._question.probability
        claims = tuple(c for c in saved.claims if is_stated or c.scope == Runs(c.scope.side))
        each = 1 - (1 - asked) / len(self._sides) if asked and is_stated else Fraction(1)
        strategies, gap = (
            (strategies_for("auto", None), max(gap, 0.01))
            if self._is_random
            else (strategies_for(method, None), gap)
        )
        return Agenda(
            Certificate(self.knowledge, claims), Question(probability=each), self._sides, 0, strategies, gap,
            self._budget, cluster, is_sure_only=not is_stated,
        )  # fmt: skip

    def _resume(self, saved: Certificate, laws: LawAgenda) -> None:
        """Samples spend risk on one question, so they are kept only for that."""
        is_same = saved.laws is not None and (saved.laws.question, saved.laws.sides) == (
            self._question,
            self._sides,
        )
        for claim in saved.laws.claims if saved.laws else ():
            if claim.side in laws.sides and (is_same or claim.hints.kind == "backups"):
                proved = claim.proved(self.knowledge, self._budget.watch, None)
                if Distribution([proved]).flaw_in(claim.facts) is None:
                    laws.sides[claim.side].saved.append(claim)

    def advance(self) -> bool:
        floors = self.floors()
        for side, search in self._laws.sides.items() if self._laws else ():
            search.brief.floor = floors.get(side)
            search.brief.span = max(map(abs, floors.values()), default=0.0) or 1.0
        goals = [(s, g) for s, search in self._laws.sides.items() for g in search.goals] if self._laws else []
        wants_floor = any(
            goal.kind == "mean" and not goal.is_aside and side not in floors for side, goal in goals
        )
        allowed = (_FLOOR_SECONDS if wants_floor else _FIRST_SECONDS) + _SURE_SHARE * (
            self._laws.seconds if self._laws else math.inf
        )
        if not self.knowledge.is_sure and self.knowledge.confidence == 1:
            allowed = 10 * allowed  # the likely sets may be all that bounds a state
        if self._is_sure_done or self._sure_seconds > allowed:
            return self._laws is not None and self._laws.advance()
        began = self._budget.watch.work
        try:
            self._is_sure_done = self._sure is None or not self._sure.advance()
        except InputError as error:
            # A run that breaks down may have no probability, or too little to matter.
            if self._laws is None or any(
                search.brief.pilot.is_broken for search in self._laws.sides.values()
            ):
                raise
            self._sure, self._is_sure_done, self._failure = None, True, [error]
        self._sure_seconds += self._budget.watch.work - began
        return True

    def floors(self) -> dict[Side, float]:
        claims = [claim for claim, _ in self._plain.values()]
        claims += [search.claim for search in self._sure.searches_of(None)] if self._sure else []
        bounds = [(c.scope.side, float(SIGNS[c.scope.side] * c.bound)) for c in claims if c.bound is not None]
        return dict(sorted(bounds))

    def bounds_so_far(self) -> dict[str, float]:
        searches = self._laws.sides.items() if self._laws else ()
        scores = {side: s.score(s.goals[0]) for side, s in searches if s.goals[0].kind != "chance"}
        return {str(side): SIGNS[side] * score for side, score in (scores or self.floors()).items()}

    def certificate(self, sure: Certificate | None = None) -> Certificate:
        if sure is None and self._sure is not None:
            sure = self._sure.certificate()
        claims = {claim.scope: claim for claim in sure.claims} if sure else {}
        for side, (plain, _) in self._plain.items():
            found = claims.setdefault(plain.scope, plain).bound
            if plain.bound is not None and (found is None or SIGNS[side] * (plain.bound - found) > 0):
                claims[plain.scope] = plain
        if self._question.is_of_every_run:
            share = Fraction(0)
            claims[Runs(self._sides[0])] = replace(
                claims[Runs(self._sides[0])], threshold=self._question.threshold, share=share
            )
            return Certificate(self.knowledge, tuple(claims.values()))
        laws = Laws(self._question, self._sides, self._laws.claims() if self._laws else ())
        return Certificate(self.knowledge, tuple(claims.values()), laws=laws)

    def result(self, steps: int, notes: Sequence[str]) -> Result:
        budget, bounds = self._budget, {side: own for side, (_, own) in self._plain.items()}
        if self._sure is None:
            sure = Result(
                stopped="stalled", method=["tubes"], notes=[], progress=[], seconds=0.0, side_bounds=bounds,
                proof=Certificate(self.knowledge, tuple(claim for claim, _ in self._plain.values())),
            )  # fmt: skip
        else:
            sure = wrap_up(self._sure, budget, steps, [])
        certificate = self.certificate(sure.proof)
        result = replace(sure, **published_by(certificate, bounds[self._sides[0]]), proof=certificate)
        if self._laws is not None:
            require_floors(result, self._laws, budget.watch.reason)
            searches = self._laws.sides
            states = [
                s.state(goal) or budget.watch.reason or "stalled"
                for s in searches.values()
                for goal in s.goals
                if not goal.is_aside
            ]
            result.stopped = (
                "settled"
                if result.verdict in ("proved", "refuted") and len(states) <= 2
                else max(states, key=BY_GRAVITY.index)
            )
            result.gap, result.upper_gap = (
                searches[side].left() if side in searches else None for side in SIGNS
            )
            result.method = (
                list(dict.fromkeys(c.hints.kind for c in certificate.laws.claims)) if certificate.laws else []
            )
            result.notes, result.progress = [], []
        elif result.verdict == "proved":
            result.stopped = "settled"
        result.notes += [
            *notes_on_laws(result, self._laws),
            *(f"No sure bound: {e}" for e in self._failure),
            *notes,
        ]
        result.seconds = budget.elapsed()
        return result
